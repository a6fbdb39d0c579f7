"""Runs each argument in DuckDB, and prints its rows as a line of JSON."""

import json
import sys

import duckdb

database = duckdb.connect(config={"autoinstall_known_extensions": False})
for sql in sys.argv[1:]:
    print(json.dumps(database.execute(sql).fetchall(), default=str))
