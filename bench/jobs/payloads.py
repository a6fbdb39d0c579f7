"""Validating and copying other sizes, shapes and codecs, beside Kafka Streams."""

from bench import payloads
from bench.frame import Bench, job, ratio
from bench.pipelines import against_streams, clean_figure, on_siding, validation


@job
def tiny(bench: Bench) -> None:
    """Records of 100 bytes."""
    against_streams(bench, validation(bench, shape=payloads.TINY))


@job
def huge(bench: Bench) -> None:
    """Records of 1 MB."""
    siding = against_streams(bench, validation(bench, 200, payloads.HUGE, bad_percent=0))
    bench.at_most("Peak MB", siding.megabytes, 100)


@job
def numbers(bench: Bench) -> None:
    """Arrays of decimals."""
    against_streams(bench, validation(bench, 200_000, payloads.NUMBERS))


@job
def wide(bench: Bench) -> None:
    """Flat objects of 63 fields."""
    against_streams(bench, validation(bench, 150_000, payloads.WIDE))


@job
def nested(bench: Bench) -> None:
    """Indented, nested objects full of escapes, under a recursive schema."""
    against_streams(bench, validation(bench, 200_000, payloads.NESTED))


@job
def zstd(bench: Bench) -> None:
    """A source compressed with zstd."""
    siding = against_streams(bench, validation(bench, codec="zstd"))
    bench.at_most("Peak MB", siding.megabytes, 100)


@job
def codecs(bench: Bench) -> None:
    """Sources compressed with gzip, Snappy and LZ4, beside Siding on an uncompressed one."""
    clean = clean_figure(bench)
    for codec in ("gzip", "snappy", "lz4"):
        cost = on_siding(bench, validation(bench, codec=codec), f"Siding, {codec}")
        bench.at_least(f"Records a second with {codec}, as a share of clean", ratio(cost.rate, clean.rate), 0.5)
