"""Builds and runs the command, for the benchmarks."""

import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
AUXRL = str(ROOT / "target/release/auxrl")


def build() -> None:
    subprocess.run(["cargo", "build", "--release", "--target-dir", "target"], cwd=ROOT, check=True)


def auxrl(*arguments: str) -> str:
    return subprocess.run([AUXRL, *arguments], check=True, capture_output=True, text=True).stdout
