"""Times train, eval, trace and render away from the default sizes, on two cores.

python benches/sizes.py [--long]    # --long adds 100M frames, which take about five minutes
"""

import json
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator

from command import AUXRL, CORES, ROOT, build, measure, table, train, use_two_cores

LEVELS = ["BabyAI-GoToLocal-v0", "MiniGrid-DoorKey-16x16-v0", "BabyAI-BossLevel-v0"]
DEFAULTS = dict(env=LEVELS[0], envs=256, steps=16, width=128, minibatches=8)
CHANGES: list[dict] = [
    {},
    *({"env": level} for level in LEVELS[1:]),
    {"envs": 16},
    {"envs": 16, "minibatches": 1},
    *({"envs": envs} for envs in (64, 1024, 2560, 4096)),
    *({"width": width} for width in (64, 100, 256, 512)),
    *({"steps": steps} for steps in (8, 64, 160, 256)),
]
ROUNDS = 3


def best_product_rate() -> float:
    """Multiply-adds a second, on both cores."""
    command = ["cargo", "bench", "--quiet", "--target-dir", "target", "--bench", "products"]
    return CORES * float(subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.PIPE).stdout)


def training_rows() -> Iterator[list[str]]:
    rate = best_product_rate()
    for change in CHANGES:
        sizes = DEFAULTS | change
        width, steps = int(str(sizes["width"])), int(str(sizes["steps"]))
        # The gates, the hidden layer and the outputs: acting, with one step more, then forward and twice back.
        ceiling = rate / ((4 * width + 8) * width * (4 + 1 / steps))
        flags = " ".join(f"--{key} {value}" for key, value in sizes.items())
        runs = [train(f"{flags} --frames {min(ceiling, 5e5):.0f} --seed {seed}") for seed in range(ROUNDS)]
        fps = statistics.median(summary["fps"] for summary, _ in runs)
        validating = statistics.median(summary["time"]["validating"] / summary["seconds"] for summary, _ in runs)
        name = " ".join(f"--{key} {value}" for key, value in change.items())
        memory = max(process.megabytes for _, process in runs)
        figures = [f"{fps:,.0f}", f"{fps / ceiling:.0%}", f"{validating:.0%}", f"{memory:.0f} MB"]
        yield [f"`{name}`" if name else "The defaults", *figures]


def playing_rows() -> Iterator[list[str]]:
    for level, width in [(level, 128) for level in LEVELS] + [(LEVELS[0], 64), (LEVELS[0], 512)]:
        with tempfile.TemporaryDirectory() as out:
            measure([AUXRL, "train", "--env", level, "--width", str(width), "--frames", "200k", "--out", out])
            scoring = measure([AUXRL, "eval", out, "--json"])
            steps = json.loads(scoring.output)["length"] * 10_000
            trace = measure([AUXRL, "trace", "--env", level, "--seed", "1", "--actions", ",".join(["0"] * 2000)])
            render = measure([AUXRL, "render", out, "--out", f"{out}/episode.gif"])
        yield [
            f"{level}, width {width}",
            f"{scoring.seconds:.2f} s",
            f"{steps / scoring.seconds:,.0f}",
            f"{trace.seconds * 1000:.0f} ms for {len(trace.output.splitlines()) - 1} steps",
            f"{render.seconds * 1000:.0f} ms",
        ]


def length_rows(lengths: list[str]) -> Iterator[list[str]]:
    for frames in lengths:
        summary, process = train(f"--env {LEVELS[0]} --frames {frames}")
        yield [frames, f"{process.seconds:.1f} s", f"{summary['fps']:,.0f}", f"{process.megabytes:.0f} MB"]


if __name__ == "__main__":
    build()
    use_two_cores()
    table(["`train`", "Frames a second", "Of the ceiling", "Time in validation", "Peak memory"], training_rows())
    table(["Policy", "`eval`", "Its steps a second", "`trace`", "`render`"], playing_rows())
    if "--long" in sys.argv:
        table(["Frames", "Time", "Frames a second", "Peak memory"], length_rows(["1M", "10M", "100M"]))
