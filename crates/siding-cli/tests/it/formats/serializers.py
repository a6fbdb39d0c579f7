"""Confluent's own serializers, against the registry at URL.

serializers.py write URL   prints one payment in each format, then each again with its schema named in a header
serializers.py read URL    prints the loan id and the payer of each record on stdin

A record is a line of JSON with its `format`, and its `value` and `header` in base64.
"""

import importlib
import json
import subprocess
import sys
import sysconfig
import tempfile
from base64 import b64decode, b64encode
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path
from typing import Any

from confluent_kafka.serialization import MessageField, SerializationContext

# These modules build their classes at import, which a type checker cannot follow.
registry, avro, protobuf, json_schema = (
    importlib.import_module(f"confluent_kafka.schema_registry{part}")
    for part in ("", ".avro", ".protobuf", ".json_schema")
)
SCHEMAS = Path(__file__).parent / "schemas"
HEADER = "__value_schema_id"
PAID_AT = datetime(2026, 11, 1, 9, 30, 0, 250_000, UTC)
COMMON = {"loan_id": 2**53 + 1, "status": "PAID", "payer": {"name": 'Zoë "Z"'}, "bills": [-1, 300]}


def payment_class() -> Any:
    with tempfile.TemporaryDirectory() as folder:
        paths = [f"-I{SCHEMAS}", f"-I{sysconfig.get_path('purelib')}", f"--python_out={folder}"]
        subprocess.run([sys.executable, "-m", "grpc_tools.protoc", *paths, "party.proto", "payment.proto"], check=True)
        sys.path.append(folder)
        return importlib.import_module("payment_pb2").Events.Payment


def with_party(client: Any, kind: str, suffix: str, name: str) -> Any:
    client.register_schema(f"party{suffix}", registry.Schema((SCHEMAS / f"party{suffix}").read_text(), kind))
    reference = registry.SchemaReference(name, f"party{suffix}", 1)
    return registry.Schema((SCHEMAS / f"payment{suffix}").read_text(), kind, [reference])


def write(client: Any) -> None:
    message_class, receipts = payment_class(), {"bank": b"\xff\x00"}
    money = {"currency_code": "EUR", "units": 12, "nanos": 500_000_000}
    message = message_class(**COMMON, amount=money, paid_at=PAID_AT, receipts=receipts)
    amount, due = Decimal("12345678901234567890.10"), date(2026, 12, 24)
    record = {**COMMON, "amount": amount, "paid_at": PAID_AT, "due": due, "receipts": receipts, "rate": 0.1}
    avro_schema = with_party(client, "AVRO", ".avsc", "bank.Party")
    json_text = with_party(client, "JSON", ".json", "party.json")
    for framing in (registry.prefix_schema_id_serializer, registry.header_schema_id_serializer):
        conf = {"schema.id.serializer": framing, "subject.name.strategy": registry.topic_subject_name_strategy}
        for name, serializer, payment in [
            ("avro", avro.AvroSerializer(client, avro_schema, conf=conf), record),
            ("protobuf", protobuf.ProtobufSerializer(message_class, client, conf=conf), message),
            ("json", json_schema.JSONSerializer(json_text, client, conf=conf), COMMON),
        ]:
            headers: Any = {}
            value = serializer(payment, SerializationContext(name, MessageField.VALUE, headers))
            header = b64encode(headers[HEADER]).decode() if headers else None
            print(json.dumps({"format": name, "value": b64encode(value).decode(), "header": header}))


def read(client: Any) -> None:
    conf = {"subject.name.strategy": registry.topic_subject_name_strategy}
    deserializers = {
        "avro": avro.AvroDeserializer(client, conf=conf),
        "protobuf": protobuf.ProtobufDeserializer(payment_class(), conf=conf),
        "json": json_schema.JSONDeserializer(None, schema_registry_client=client, conf=conf),
    }
    for record in map(json.loads, sys.stdin):
        headers: Any = {HEADER: b64decode(record["header"])} if record["header"] else None
        context = SerializationContext(record["format"], MessageField.VALUE, headers)
        found = deserializers[record["format"]](b64decode(record["value"]), context)
        is_dict = isinstance(found, dict)
        print(json.dumps([found["loan_id"], found["payer"]["name"]] if is_dict else [found.loan_id, found.payer.name]))


if __name__ == "__main__":
    {"write": write, "read": read}[sys.argv[1]](registry.SchemaRegistryClient({"url": sys.argv[2]}))
