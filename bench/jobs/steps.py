"""Each step beside Kafka Streams doing the same with Jackson."""

from collections.abc import Callable
from typing import Any

from bench.frame import Bench, job
from bench.payloads import Json, compact, parsed, pool
from bench.pipelines import USUAL_SIZE, Task, against_streams
from bench.records import Record, Workload


def _measure(bench: Bench, name: str, setting: Any, change: Callable[[Json], Json | None]) -> None:
    def step(record: Record) -> Record | None:
        event = parsed(record)
        result = event and change(event)
        return Record(record.key, compact(result)) if result else None

    source = Workload(pool(), bench.sized(USUAL_SIZE))
    broken = source.where(lambda record: parsed(record) is None)
    against_streams(bench, Task(source, source.after(step), broken, [{name: setting}], name))


@job
def map(bench: Bench) -> None:
    """Parse, reshape and write each record."""

    def reshape(event: Json) -> Json:
        grams = [parcel["grams"] for parcel in event["parcels"]]
        return {"id": event["event_id"], "shipment_id": event["shipment_id"], "status": event["status"], "grams": grams}

    _measure(bench, "map", "{id: .event_id, shipment_id, status, grams: [.parcels[].grams]}", reshape)


@job
def filter(bench: Bench) -> None:
    """Keep a third of the records."""
    _measure(bench, "filter", '.status == "delivered"', lambda event: event if event["status"] == "delivered" else None)


@job
def remove(bench: Bench) -> None:
    """Strip a field from each element of an array."""

    def strip(event: Json) -> Json:
        for parcel in event["parcels"]:
            del parcel["barcode"]
        return event

    _measure(bench, "remove", [".parcels[].barcode"], strip)
