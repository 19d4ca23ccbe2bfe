"""Builds and runs the command, for the benchmarks."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parent.parent
AUXRL = str(ROOT / "target/release/auxrl")
CORES = 2


class Process(NamedTuple):
    output: str
    seconds: float
    megabytes: float


def build(feature: str = "") -> None:
    subprocess.run(
        ["cargo", "build", "--release", "--target-dir", "target", "--features", feature], cwd=ROOT, check=True
    )


def use_two_cores() -> None:
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:CORES])


def measure(command: Sequence[str], **variables: str) -> Process:
    """Runs a command to its end. The memory is its peak resident size."""
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        started = time.perf_counter()
        process = subprocess.Popen(command, stdout=output, stderr=errors, env=os.environ | variables)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        output.seek(0)
        errors.seek(0)
        if status:
            sys.exit(f"{' '.join(command)} failed:\n{errors.read()}")
        return Process(output.read(), seconds, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024))


def auxrl(*arguments: str) -> str:
    return measure([AUXRL, *arguments]).output


def train(flags: str, **variables: str) -> tuple[dict, Process]:
    """The summary of a run that is then thrown away."""
    with tempfile.TemporaryDirectory() as out:
        process = measure([AUXRL, "train", *flags.split(), "--out", out], **variables)
        return json.loads(Path(out, "summary.json").read_text()), process


def spread(values: Iterable[float], form: str = ",.0f") -> str:
    """The median and the range."""
    ordered = sorted(values)
    return f"{statistics.median(ordered):{form}} ({ordered[0]:{form}} to {ordered[-1]:{form}})"


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    print("\n| " + " | ".join(header) + " |\n|---" + "|--:" * (len(header) - 1) + "|")
    for row in rows:
        print("| " + " | ".join(row) + " |", flush=True)
