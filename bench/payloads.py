"""Seeded pools of records, and the JSON Schemas that their good ones satisfy."""

import json
import random
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

from bench.records import SERIAL, Record
from harness import ROOT

Json = dict[str, Any]
CITIES = ["Rotterdam", "Jakarta", "São Paulo", "Leipzig", "Memphis", "Osaka"]
WORDS = ["left", "with", "neighbour", "gate", "code", "signature", "required", "depot", "held", "customs", "delayed"]


def compact(event: Any) -> bytes:
    return json.dumps(event, separators=(",", ":"), ensure_ascii=False).encode()


def parsed(record: Record) -> Json | None:
    """None unless the value is one JSON object."""
    try:
        event: Json = json.loads(record.value or b"")
    except ValueError:
        return None
    return event


def is_valid(record: Record) -> bool:
    """Whether a record from `pool` is a good one."""
    event = parsed(record)
    return event is not None and isinstance(event["location"], str)


def shipment(rng: random.Random, parcels: int = 2) -> Json:
    return {
        "event_id": SERIAL,
        "shipment_id": f"SHP-{rng.randrange(100_000):08d}",
        "carrier": rng.choice("ABC"),
        "status": rng.choice(["picked_up", "in_transit", "delivered"]),
        "location": rng.choice(CITIES),
        "occurred_at": f"2026-11-{rng.randint(1, 30):02d}T{rng.randrange(24):02d}:{rng.randrange(60):02d}:00Z",
        "note": " ".join(rng.choices(WORDS, k=5)),
        "parcels": [
            {"barcode": f"{rng.getrandbits(64):016x}", "grams": rng.randrange(30_000), "fragile": rng.random() < 0.2}
            for _ in range(parcels)
        ],
    }


def _event(rng: random.Random, **fields: Any) -> Json:
    return {"event_id": SERIAL, "shipment_id": f"SHP-{rng.randrange(100_000):08d}", "location": "Osaka", **fields}


def _readings(rng: random.Random) -> Json:
    return _event(rng, samples=[[round(rng.gauss(0, 50), 6) for _ in range(3)] for _ in range(20)])


def _wide(rng: random.Random) -> Json:
    return _event(
        rng, **{f"column_{n}": rng.choice([None, rng.randrange(10**9), rng.choice(WORDS)]) for n in range(60)}
    )


def _thread(rng: random.Random) -> Json:
    reply: Json | None = None
    for _ in range(5):
        text = f'"{rng.choice(WORDS)}"\n\t配達済み {rng.choice(CITIES)} C:\\depot\\{rng.randrange(99)} 📦'
        reply = {"text": text, "reply": reply}
    return _event(rng, reply=reply)


def _schema(**properties: Json) -> Json:
    common = {"event_id": {"type": "integer"}, "shipment_id": {"type": "string"}, "location": {"type": "string"}}
    return {"type": "object", "required": list(common), "properties": {**common, **properties}}


@dataclass(frozen=True, eq=False)
class Shape:
    make: Callable[[random.Random], Json]
    schema: Json
    pool_size: int
    encode: Callable[[Json], bytes] = compact


_SHIPMENT_SCHEMA = json.loads((ROOT / "bench/peers/shipment.schema.json").read_text())
_TRIPLES = {"type": "array", "items": {"type": "array", "minItems": 3, "items": {"type": "number"}}}
_REPLY = {"type": ["object", "null"], "properties": {"text": {"type": "string"}, "reply": {"$ref": "#/$defs/reply"}}}

# A partition's share of this pool is longer than a batch, so that a codec finds no repeats in it.
SHIPMENTS = Shape(shipment, _SHIPMENT_SCHEMA, 40_000)
TINY = Shape(lambda rng: _event(rng, status="in_transit", grams=rng.randrange(9999)), _schema(), 10_000)
HUGE = Shape(lambda rng: shipment(rng, parcels=16_400), _SHIPMENT_SCHEMA, 20)
NUMBERS = Shape(_readings, _schema(samples=_TRIPLES), 2000)
WIDE = Shape(_wide, {**_schema(), "additionalProperties": {"type": ["string", "integer", "null"]}}, 2000)
NESTED = Shape(
    _thread,
    {**_schema(reply={"$ref": "#/$defs/reply"}), "$defs": {"reply": _REPLY}},
    2000,
    lambda event: json.dumps(event, indent=2).encode(),
)


@cache
def _good(shape: Shape) -> list[Record]:
    rng = random.Random(1)
    events = (shape.make(rng) for _ in range(shape.pool_size))
    return [Record(event["shipment_id"].encode(), shape.encode(event)) for event in events]


@cache
def pool(shape: Shape = SHIPMENTS, bad_percent: int = 1) -> list[Record]:
    """Bad records are evenly spread. In turn they have an object where a string belongs, or are two joined objects."""
    records = list(_good(shape))
    for turn in range(len(records) * bad_percent // 100):
        index = (turn * 100 + 50) // bad_percent
        event = json.loads(records[index].value or b"")
        value = (
            shape.encode(event) * 2 if turn % 2 else shape.encode({**event, "location": {"city": event["location"]}})
        )
        records[index] = Record(records[index].key, value)
    return records


@cache
def letters() -> list[Record]:
    """Hand-rolled dead letters. One in 812 is a DeserializationError, and the rest share one ValidationError cause."""
    rng, records = random.Random(1), []
    for index in range(812 * 50):
        event = shipment(rng)
        value = compact({**event, "location": {"city": event["location"]}})
        reason, detail = "ValidationError", f"shipment {event['shipment_id']}: location: expected str, got dict"
        if index % 812 == 0:
            value = value[: rng.randrange(40, 200)]
            reason, detail = "DeserializationError", f"Unterminated string starting at: line 1 column {len(value)}"
        headers = (
            ("dlq.reason", reason.encode()),
            ("dlq.detail", detail.encode()),
            ("dlq.source_offset", b"%d" % SERIAL),
        )
        records.append(Record(event["shipment_id"].encode(), value, headers))
    return records
