"""Prints the tables of learners, ranks and devices.

python benches/scaling.py [learning] [speed] [ranks] [devices]    # by default, the first two

`ranks` needs Open MPI, and `devices` libtorch; each builds its feature.
"""

import csv
import json
import os
import statistics
import sys
import tempfile
from pathlib import Path

from command import AUXRL, auxrl, build, measure, spread, table, use_two_cores

SEEDS = range(1, 6)
LEVEL = "--env BabyAI-GoToLocal-v0 --aux expert_action=1,steps_to_go=1,target_cell=1"
TIMED = f"{LEVEL} --eval-every 1G --eval-episodes 1"
# Every rank stays on this machine, and they talk through its memory.
MPIRUN = "mpirun --allow-run-as-root --mca pml ob1 --mca btl self,vader --mca oob_tcp_if_include 127.0.0.0/8 -n 2"


def run(folder: Path, flags: str, launcher: str = "") -> tuple[dict, dict[str, list[float]], str]:
    """A new run's summary, its curves and its directory."""
    out = tempfile.mkdtemp(dir=folder)
    measure([*launcher.split(), AUXRL, "train", *flags.split(), "--out", out])
    with open(Path(out, "log.csv")) as log:
        rows = list(csv.DictReader(log))
    curves = {tag: [float(row[tag]) for row in rows if row[tag]] for tag in rows[0]}
    return json.loads(Path(out, "summary.json").read_text()), curves, out


def learning(folder: Path) -> None:
    def frames_row(learners: int) -> list[str]:
        flags = f"{LEVEL} --target-success 0.99 --eval-every 20k --learners {learners}"
        runs = [run(folder, f"{flags} --seed {seed}") for seed in SEEDS]
        frames = [own["frames"] if own["confirmed_success"] else float("inf") for own, _, _ in runs]
        cells = [f"{count / 1000:.0f}k, {scored(out)['success']:.1%}" for count, (_, _, out) in zip(frames, runs)]
        medians[learners] = statistics.median(frames)
        staleness = statistics.mean(value for _, curves, _ in runs for value in curves.get("server/staleness", [0]))
        return [str(learners), *cells, f"{medians[learners] / medians[1]:.2f}", f"{staleness:.1f}"]

    def return_row(learners: int) -> list[str]:
        flags = f"--algo rdpg --env PendulumNoVelocity-v1 --frames 50k --learners {learners}"
        runs = [run(folder, f"{flags} --seed {seed}") for seed in SEEDS]
        return [str(learners), *(f"{scored(out, '--episodes', '2000')['return']:.0f}" for _, _, out in runs)]

    def scored(out: str, *flags: str) -> dict:
        return json.loads(auxrl("eval", out, "--json", *flags))

    medians: dict[int, float] = {}
    header = ["Learners", *(f"Seed {seed}" for seed in SEEDS)]
    table([*header, "Median frames, over one's", "Staleness"], map(frames_row, [1, 2, 4]))
    table(header, map(return_row, [2, 4]))


def against_one_core(folder: Path, arms: dict[str, tuple[str, str]]) -> dict[str, list[tuple]]:
    one_core = f"taskset -c {min(os.sched_getaffinity(0))}"
    arms = {"One learner on one core": ("--threads 1", one_core)} | arms
    rounds = [
        [run(folder, f"{TIMED} --frames 2M --seed {seed} {own[0]}", own[1]) for own in arms.values()] for seed in SEEDS
    ]
    results = {name: list(runs) for name, runs in zip(arms, zip(*rounds))}

    def row(name: str) -> list[str]:
        summaries = [own[0] for own in results[name]]
        gains = (own["fps"] / runs[0][0]["fps"] for own, runs in zip(summaries, rounds))
        waits = (own["time"]["waiting"] * own["fps"] / own["frames"] for own in summaries)
        return [name, spread(own["fps"] for own in summaries), spread(gains, ".2f"), spread(waits, ".1%")]

    table(["Run", "Frames a second", "Over the first row, in the same round", "Waiting"], map(row, results))
    return results


def speed(folder: Path) -> None:
    against_one_core(folder, {"Two learners": ("--learners 2", ""), "One learner on two threads": ("--threads 2", "")})


def ranks(folder: Path) -> None:
    results = against_one_core(
        folder, {"Two ranks, all-reduce": ("", MPIRUN), "Two ranks, server": ("--learners 2", MPIRUN)}
    )
    tags = ["cluster/message_bytes", "time/exchange_seconds", "time/server_step_seconds"]
    medians = (
        [name, *(f"{statistics.median(runs[0][1].get(tag, [0])):.3g}" for tag in tags)]
        for name, runs in results.items()
    )
    table(["Run", *tags], medians)


def devices(folder: Path) -> None:
    def row(device: str, width: int, frames: str) -> list[str]:
        flags = f"{TIMED} --device {device} --width {width} --frames {frames}"
        return [f"{device}, width {width}", spread(run(folder, flags)[0]["fps"] for _ in range(3))]

    sizes = [(128, "40k"), (1024, "8k")]
    table(["Device", "Frames a second"], (row(device, *size) for size in sizes for device in ["cpu", "libtorch"]))
    summary, _, out = run(folder, f"{LEVEL} --device libtorch --target-success 0.99")
    print(f"\nlibtorch: {summary['frames']:,} frames, {summary['seconds']:.0f} s.", auxrl("eval", out))


if __name__ == "__main__":
    use_two_cores()
    tables = {
        "learning": (learning, ""),
        "speed": (speed, ""),
        "ranks": (ranks, "mpi"),
        "devices": (devices, "libtorch"),
    }
    with tempfile.TemporaryDirectory() as directory:
        for chosen in sys.argv[1:] or ["learning", "speed"]:
            build(tables[chosen][1])
            tables[chosen][0](Path(directory))
