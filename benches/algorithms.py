"""Prints the tables of RDPG and imitation.

python benches/algorithms.py [speed] [recording] [rdpg] [imitation]    # by default, all
"""

import csv
import json
import os
import statistics
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from command import AUXRL, CORES, ROOT, auxrl, build, measure, spread, table, train, use_two_cores

SEEDS = range(1, 6)
ROUNDS = 3
HEADS = "expert_action=1,steps_to_go=1,target_cell=1"
RECORD = "demos --env BabyAI-GoToLocal-v0 --episodes"
# The ways to run PyTorch. Imitation's minibatches each have another shape, so it is not compiled.
VARIANTS = ["", "--bf16", "--compile", "--compile --bf16"]
DEMONSTRATIONS = [2500, 5000, 7500, 10_000, 25_000]


def peer(script: str, flags: str) -> Callable[[], float]:
    command = [sys.executable, str(ROOT / "benches/peers" / script), *flags.split()]
    return lambda: json.loads(measure(command).output)["fps"]


def ours(flags: str) -> Callable[[], float]:
    return lambda: train(flags)[0]["fps"]


def speed(folder: Path) -> None:
    demos = folder / "speed.npz"
    auxrl(*RECORD.split(), "25000", "--out", str(demos))
    imitate = f"--demos {demos} --aux {HEADS} --epochs 3 --mission bag --object-gain 1 --last-action false"
    replay = "--algo rdpg --env PendulumNoVelocity-v1 --aux velocity=1 --warmup 0"
    rows = {}
    for name, flags, frames in [("", "", 20_000), (", width 300", "--width 300", 2400)]:
        variants = [f"--frames {frames // 4} {flags} {variant}" for variant in VARIANTS]
        rows[f"RDPG{name}"] = [
            ours(f"{replay} --frames {frames} {flags}"),
            *(peer("torch_rdpg.py", own) for own in variants),
        ]
    for name, flags in [("", ""), (", GRU", "--core gru"), (", width 64", "--width 64")]:
        variants = [f"--demos {demos} {flags} {variant}" for variant in VARIANTS[:2]]
        rows[f"Imitation{name}"] = [ours(f"{imitate} {flags}"), *(peer("torch_imitation.py", own) for own in variants)]
    results: dict[str, list[list[float]]] = {name: [] for name in rows}
    for _ in range(ROUNDS):
        for name, trainers in rows.items():
            results[name].append([trainer() for trainer in trainers])

    def row(name: str, rounds: list[list[float]]) -> list[str]:
        own, *others = zip(*rounds)
        fastest = max(others, key=statistics.median)
        leads = (spread((a / b for a, b in zip(own, other)), ".1f") for other in [others[0], fastest])
        return [name, spread(own), f"{spread(fastest)} {VARIANTS[others.index(fastest)]}".strip(), *leads]

    header = ["Frames a second", "auxrl", "The fastest PyTorch", "Lead over plain PyTorch", "Lead over the fastest"]
    table(header, (row(*item) for item in results.items()))


def recording(folder: Path) -> None:
    def row(name: str, flags: str) -> list[str]:
        demos = folder / "million.npz"
        recorded = measure([AUXRL, *RECORD.split(), "1M", "--out", str(demos), *flags.split()])
        size, (_, trained) = (
            demos.stat().st_size / 1e6,
            train(f"--demos {demos} --aux {HEADS} --epochs 1 --batches-per-epoch 500"),
        )
        demos.unlink()
        return [
            name,
            f"{recorded.seconds:.1f} s",
            *(f"{own:.0f} MB" for own in [recorded.megabytes, size, trained.megabytes]),
        ]

    rows = [row("All", ""), row("Those of the three heads", f"--labels {HEADS}")]
    table(["Labels kept", "Recording", "Its peak memory", "File", "Training's peak memory"], rows)


def rdpg(folder: Path) -> None:
    def cell(run: Path) -> str:
        with open(run / "log.csv") as log:
            solved = [row["frames"] for row in csv.DictReader(log) if float(row["eval/return"] or "-inf") >= -200]
        score = json.loads(auxrl("eval", str(run), "--json"))["return"]
        return f"{score:.0f}, " + (f"{int(solved[0]) / 1000:.0f}k" if solved else "never")

    auxrl("sweep", str(ROOT / "studies/rdpg.toml"), "--out", str(folder / "rdpg"))
    arms = sorted((folder / "rdpg").glob("Pendulum*/*/"), key=os.path.getctime)
    table(["Arm", *(f"Seed {seed}" for seed in SEEDS)], ([arm.name, *map(cell, sorted(arm.iterdir()))] for arm in arms))
    print(auxrl("compare", str(folder / "rdpg"), "--threshold=-200"))


def imitation(folder: Path) -> None:
    def cell(count: int, heads: str, seed: int) -> str:
        flags = f"--demos {folder}/{seed}.npz --demonstrations {count} --aux={heads} --seed {seed} --threads 1"
        with tempfile.TemporaryDirectory() as out:
            auxrl("imitate", *flags.split(), "--out", out)
            return f"{json.loads(auxrl('eval', out, '--json', '--threads', '1'))['success']:.2%}"

    for seed in SEEDS:
        auxrl(*RECORD.split(), str(max(DEMONSTRATIONS)), "--seed", str(seed), "--out", f"{folder}/{seed}.npz")
    arms = [(count, name, heads) for name, heads in [("None", ""), ("Three", HEADS)] for count in DEMONSTRATIONS]
    with ThreadPoolExecutor(CORES) as pool:
        rows = [(name, count, [pool.submit(cell, count, heads, seed) for seed in SEEDS]) for count, name, heads in arms]
        table(
            ["Heads", "Demonstrations", *(f"Seed {seed}" for seed in SEEDS)],
            ([name, f"{count:,}", *(own.result() for own in cells)] for name, count, cells in rows),
        )


if __name__ == "__main__":
    build()
    use_two_cores()
    tables = {own.__name__: own for own in [speed, recording, rdpg, imitation]}
    with tempfile.TemporaryDirectory() as directory:
        for chosen in sys.argv[1:] or tables:
            tables[chosen](Path(directory))
