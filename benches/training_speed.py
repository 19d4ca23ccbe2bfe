"""Training speed and memory beside the two peers, with the same network and settings, on two cores.

pip install -r benches/requirements.txt
python benches/training_speed.py
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from command import AUXRL, ROOT, build

THREADS = 2


class Result(NamedTuple):
    fps: float
    megabytes: float


def run(command: list[str]) -> tuple[str, float]:
    """The command's output, and its peak resident memory in megabytes."""
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        _, status, usage = os.wait4(subprocess.Popen(command, stdout=output, stderr=errors).pid, 0)
        output.seek(0)
        errors.seek(0)
        if status:
            sys.exit(f"{' '.join(command)} failed:\n{errors.read()}")
        return output.read(), usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024)


def ours(flags: list[str]) -> Result:
    with tempfile.TemporaryDirectory() as out:
        _, megabytes = run([AUXRL, "train", "--preset", "recipe", "--out", out, *flags])
        return Result(json.loads(Path(out, "summary.json").read_text())["fps"], megabytes)


def peer(script: str, flags: list[str]) -> Result:
    output, megabytes = run([sys.executable, str(ROOT / "benches/peers" / script), "--target", "2", *flags])
    return Result(json.loads(output.splitlines()[-1])["fps"], megabytes)


PEERS: dict[str, Callable[[list[str]], Result]] = {
    "EnvPool + JAX": lambda flags: peer("envpool_jax_ppo.py", flags),
    "EnvPool + PyTorch": lambda flags: peer("envpool_torch_ppo.py", flags),
}
TRAINERS = {"auxrl": ours, "auxrl --precision f32": lambda flags: ours([*flags, "--precision", "f32"])} | PEERS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--env", default="BabyAI-GoToLocal-v0")
    parser.add_argument("--frames", default="500000")
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    build()
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:THREADS])

    # The trainers take turns, so that a slow spell of the machine falls on all of them.
    results: dict[str, list[Result]] = {name: [] for name in TRAINERS}
    for seed in range(1, args.rounds + 1):
        flags = ["--env", args.env, "--frames", args.frames, "--seed", str(seed), "--threads", str(THREADS)]
        for name, trainer in TRAINERS.items():
            results[name].append(trainer(flags))

    speeds = {name: sorted(result.fps for result in rows) for name, rows in results.items()}
    fastest_peer = max(statistics.median(speeds[name]) for name in PEERS)
    print("| Trainer | Frames a second | Range | Ratio to the faster peer | Peak memory |\n|---|--:|--:|--:|--:|")
    for name, fps in speeds.items():
        median, megabytes = statistics.median(fps), max(result.megabytes for result in results[name])
        spread = f"{fps[0]:,.0f} to {fps[-1]:,.0f}"
        print(f"| {name} | {median:,.0f} | {spread} | {median / fastest_peer:.2f}× | {megabytes:,.0f} MB |")


if __name__ == "__main__":
    main()
