"""Runs Siding and its peers one after the other, checks their outputs, and prints what each cost.

Exits 1 if an output is wrong or a program fails, and 3 if all are right but a goal is missed.
"""

import argparse
import importlib
import os
import pkgutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import bench.jobs
from bench.frame import JOBS, Bench
from bench.pipelines import WARM_UP_ROUNDS, warm_up
from bench.records import Records
from bench.report import Result, render
from harness import ROOT
from harness.kafka import Cluster


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "scripts/bench", description=__doc__, epilog="example: scripts/bench http --scale 0.1"
    )
    parser.add_argument("jobs", nargs="*", metavar="JOB", help="a job, or a family of them; all by default")
    parser.add_argument("--list", action="store_true", help="list the jobs")
    parser.add_argument("--scale", type=float, default=1, help="multiplies every size; goals are set for 1")
    parser.add_argument("--no-peers", action="store_true", help="run only Siding")
    parser.add_argument("--binaries", type=Path, metavar="DIR", help="use this build instead of making a release one")
    args = parser.parse_args()
    families = {name: name.partition(".")[0] for name in JOBS}
    if unknown := [word for word in args.jobs if word not in JOBS and word not in families.values()]:
        parser.error(f"there is no job or family {unknown[0]}; --list shows them")
    chosen = [name for word in args.jobs for name in JOBS if word in (name, families[name])]
    args.jobs = list(dict.fromkeys(chosen or JOBS))
    return args


def build() -> Path:
    subprocess.run(
        ["cargo", "build", "--release", "--locked", "--workspace", "--bins", "--examples"], cwd=ROOT, check=True
    )
    return ROOT / os.environ.get("CARGO_TARGET_DIR", "target") / "release"


def run(args: argparse.Namespace, binaries: Path, folder: Path) -> list[Result]:
    results = []
    with Cluster(folder, options=["--fast", "log.segment.delete.delay.ms=0"]) as cluster:
        records = Records(cluster.brokers, folder)
        with records.process:
            frame = Bench(cluster, records, folder, binaries, args.scale, peers=not args.no_peers)
            for _ in range(WARM_UP_ROUNDS):
                frame.run_job("warm-up", warm_up)
            for name in args.jobs:
                start = time.monotonic()
                results.append(frame.run_job(name, JOBS[name]))
                if len(args.jobs) > 1:
                    print(f"{render(results[-1:])}\n", file=sys.stderr)
                print(f"{name} took {time.monotonic() - start:.0f} s\n", file=sys.stderr)
    return results


def main() -> int:
    for module in pkgutil.iter_modules(bench.jobs.__path__):
        importlib.import_module(f"bench.jobs.{module.name}")
    args = arguments()
    if args.list:
        for name in args.jobs:
            print(f"{name:28}", (JOBS[name].__doc__ or "").partition("\n")[0])
        return 0
    binaries = (args.binaries or build()).resolve()
    with tempfile.TemporaryDirectory(prefix="siding-bench-") as folder:
        results = run(args, binaries, Path(folder))
    print(f"Scale {args.scale:g}, on {os.cpu_count()} cores shared with the broker.\n\n{render(results)}")
    if any(result.failure is not None for result in results):
        return 1
    return 3 if any(goal.verdict == "MISSED" for result in results for goal in result.goals) else 0


if __name__ == "__main__":
    sys.exit(main())
