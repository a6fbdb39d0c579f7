"""`grant.py BROKERS PASSWORD USER...` creates SCRAM users, and an ACL for each `USER TYPE NAME OPERATION` on stdin."""

import sys
import time
from typing import Any

from confluent_kafka.admin import (  # type: ignore[attr-defined]
    AclBinding,
    AclBindingFilter,
    AclOperation,
    AclPermissionType,
    AdminClient,
    ResourcePatternType,
    ResourceType,
    ScramCredentialInfo,
    ScramMechanism,
    UserScramCredentialUpsertion,
)

admin = AdminClient({"bootstrap.servers": sys.argv[1]})
lines = [line.split() for line in sys.stdin]
scram = ScramCredentialInfo(ScramMechanism.SCRAM_SHA_512, 4096)
users = [UserScramCredentialUpsertion(user, scram, sys.argv[2].encode()) for user in sys.argv[3:]]
for result in admin.alter_user_scram_credentials(list(users)).values():
    result.result()

acls = {
    AclBinding(
        ResourceType[kind],
        name,
        ResourcePatternType.PREFIXED if name.endswith(".") else ResourcePatternType.LITERAL,
        f"User:{user}",
        "*",
        AclOperation[operation.replace("Configs", "_Configs").upper()],
        AclPermissionType.ALLOW,
    )
    for user, kind, name, operation in lines
}
for result in admin.create_acls(list(acls)).values():
    result.result()

# The broker hears of them after the controller has answered.
unset: Any = None
everything = AclBindingFilter(
    ResourceType.ANY, unset, ResourcePatternType.ANY, unset, unset, AclOperation.ANY, AclPermissionType.ANY
)
while not acls <= set(admin.describe_acls(everything).result()):
    time.sleep(0.05)
