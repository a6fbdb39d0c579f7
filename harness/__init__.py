"""Real servers and child processes on loopback, for the benchmark and the checker."""

from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
