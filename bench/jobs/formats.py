"""Reading Avro and writing Parquet, each beside the same pipeline on JSON."""

import io
import json
import shutil
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

import duckdb
import fastavro

from bench import payloads
from bench.frame import Bench, expect, job, ratio
from bench.measure import Cost
from bench.pipelines import Outputs, Task, clean_figure, siding_run, validation, watch_siding
from bench.records import Record, Workload


def _record(name: str, **fields: Any) -> dict[str, Any]:
    return {"type": "record", "name": name, "fields": [{"name": key, "type": kind} for key, kind in fields.items()]}


SHIPMENT = _record(
    "Shipment",
    event_id="long",
    shipment_id="string",
    carrier={"type": "enum", "name": "Carrier", "symbols": ["A", "B", "C"]},
    status="string",
    location="string",
    occurred_at="string",
    note=["null", "string"],
    parcels={"type": "array", "items": _record("Parcel", barcode="string", grams="int", fragile="boolean")},
)


class _Registry(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"schema": json.dumps(SHIPMENT)}).encode())

    def log_message(self, *_: object) -> None:
        pass


@contextmanager
def _registry() -> Iterator[str]:
    with ThreadingHTTPServer(("127.0.0.1", 0), _Registry) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def _a_third_of_json(bench: Bench, cost: Cost) -> None:
    share = ratio(clean_figure(bench).cpu_per_record, cost.cpu_per_record)
    bench.at_least("Records per CPU-second, as a share of the JSON pipeline's", share, 1 / 3)


@job
def avro(bench: Bench) -> None:
    """Decode Avro with a registry, validate, and copy as JSON."""
    task, schema = validation(bench, bad_percent=0), fastavro.parse_schema(SHIPMENT)
    # Binary bytes cannot hold the serial's digits, so ids repeat with the pool.
    events = [
        (record.key, {**json.loads(record.value or b""), "event_id": number})
        for number, record in enumerate(payloads.pool(bad_percent=0))
    ]

    def framed(event: payloads.Json) -> bytes:
        body = io.BytesIO()
        fastavro.schemaless_writer(body, schema, event)
        return b"\0\0\0\0\1" + body.getvalue()

    source = Workload([Record(key, framed(event)) for key, event in events], task.source.count)
    output = Workload([Record(key, payloads.compact(event)) for key, event in events], task.source.count)
    outputs = Outputs(bench, Task(source, output, task.letters, task.steps, task.peer_step))
    with _registry() as url:
        cost = watch_siding(bench, outputs.siding(decode={"registry": {"url": url}}), outputs.done, source.count)
    outputs.check()
    _a_third_of_json(bench, bench.report("Siding, Avro", cost))


def _to_folder(bench: Bench, program: str, **file: Any) -> Cost:
    task, folder = validation(bench, bad_percent=0), bench.folder / bench.name("bronze")
    sink, count = {"file": {"dir": str(folder), **file}}, task.source.count
    command = siding_run(
        bench, bench.source(task.source), sink, bench.topic(bench.name("letters"), 1), steps=task.steps
    )
    cost, _ = bench.run(program, [*command, "--until-idle"], count)
    grams = sum(
        len(numbers) * sum(parcel["grams"] for parcel in json.loads(record.value or b"")["parcels"])
        for record, numbers in task.source.repeats()
    )
    files = f"{folder}/date=*/*.{'parquet' if 'schema' in file else 'jsonl.zst'}"
    totals = "count(*), count(distinct value.event_id), sum(list_sum([parcel.grams for parcel in value.parcels]))"
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as database:
        found = database.execute(f"select {totals} from '{files}'").fetchone()
    expect("rows, ids and grams", found, (count, count, grams))
    shutil.rmtree(folder)
    return cost


@job
def parquet(bench: Bench) -> None:
    """Validate into typed, nested Parquet columns with zstd, in a folder."""
    _a_third_of_json(bench, _to_folder(bench, "Siding, Parquet", format="parquet", schema=payloads.SHIPMENTS.schema))


@job
def zstd(bench: Bench) -> None:
    """Validate into JSON Lines with zstd, in a folder."""
    _a_third_of_json(bench, _to_folder(bench, "Siding, JSON Lines", compression="zstd"))
