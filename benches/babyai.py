"""Trains the studies behind the BabyAI results, or resumes them, and prints their tables.

python benches/babyai.py [STUDY ...]

By default, all of `STUDIES`.
"""

import csv
import json
import subprocess
import sys
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from statistics import median

from command import AUXRL, ROOT, auxrl, build, table

PAPER_LEVELS = (
    "GoToObj-v0 GoToRedBall-v0 GoToRedBallGrey-v0 GoToLocal-v0 PutNextLocal-v0 PickupLoc-v0 GoToObjMaze-v0 GoTo-v0 "
    "Pickup-v0 UnblockPickup-v0 Open-v0 Unlock-v1 PutNext-v0 Synth-v0 SynthLoc-v0 GoToSeq-v0 SynthSeq-v0 "
    "GoToImpUnlock-v1 BossLevel-v0"
).split()


class Run:
    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.summary = json.loads((directory / "summary.json").read_text())
        self.solved = self.summary["confirmed_success"] is not None
        with open(directory / "log.csv") as log:
            self.log = list(csv.DictReader(log))

    def score_on(self, *flags: str) -> dict:
        """That of `auxrl eval`, which is kept beside the run, as the mazes take a while."""
        kept = self.directory / f"{'_'.join(['eval', *flags[1:]])}.json"
        if not kept.exists():
            kept.write_text(auxrl("eval", str(self.directory), *flags, "--json"))
        return json.loads(kept.read_text())

    @cached_property
    def score(self) -> dict:
        return self.score_on()

    @property
    def rolling_success(self) -> float | None:
        last = self.log[-1].get("train/rolling_success_rate")
        return float(last) if last else None


def sweep(study: str) -> dict[tuple[str, str], list[Run]]:
    """The runs of each level and arm."""
    out = ROOT / "runs" / study
    subprocess.run([AUXRL, "sweep", f"studies/{study}.toml"], cwd=ROOT, check=True, stdout=sys.stderr)
    return {
        (cell["level"].split("-")[1], cell["arm"]): [Run(out / cell["folder"] / f"seed{n}") for n in cell["seeds"]]
        for cell in json.loads((out / "study.json").read_text())["cells"]
    }


def count(number: float) -> str:
    return f"{number / 1e6:.2f}M" if number >= 1e6 else f"{number / 1e3:.{int(number < 1e5)}f}k"


def until_solved(run: Run, total: str) -> str:
    return ("" if run.solved else ">") + count(run.summary[total])


def to_target(study: str) -> None:
    rows = []
    for (level, arm), runs in sweep(study).items():
        middle = sorted(runs, key=lambda run: (not run.solved, run.summary["frames"]))[len(runs) // 2]
        episodes = sorted(runs, key=lambda run: (not run.solved, run.summary["episodes"]))[len(runs) // 2]
        rolling = [share for run in runs if (share := run.rolling_success) is not None]
        rows.append(
            [
                f"{level}, {arm}",
                until_solved(middle, "frames"),
                until_solved(episodes, "episodes"),
                f"{median(run.score['success'] for run in runs):.1%}",
                f"{median(run.score['length'] for run in runs):.1f}",
                f"{median(rolling):.1%}" if len(rolling) == len(runs) else "-",
                ", ".join(f"{until_solved(run, 'frames')} {run.score['success']:.1%}" for run in runs),
            ]
        )
    table(["Arm", "Frames", "Episodes", "Success", "Steps", "Rolling", "Every seed's frames and success"], rows)


def boss(study: str) -> None:
    [runs] = sweep(study).values()
    header = ["Level", *(f"Seed {seed}" for seed in range(1, len(runs) + 1)), "Median", "Steps"]

    def row(level: str) -> list[str]:
        scores = [run.score_on("--env", f"BabyAI-{level}") for run in runs]
        successes = [score["success"] for score in scores]
        shares = (f"{share:.1%}" for share in [*successes, median(successes)])
        return [level.removesuffix("-v0"), *shares, f"{median(score['length'] for score in scores):.0f}"]

    table(header, map(row, PAPER_LEVELS))
    for run in runs:
        passed = next(entry for entry in run.log if float(entry["eval/success_rate"] or 0) > 0.904)
        print(
            f"{run.directory.name}: {run.summary['seconds'] / 60:.0f} minutes; first validation above 90.4% at "
            f"{count(float(passed['frames']))} frames, {float(passed['time/seconds']) / 60:.1f} minutes"
        )


def labels(study: str) -> None:
    folders = {arm: str(runs[0].directory.parent) for (_, arm), runs in sweep(study).items()}
    arms = {arm["name"]: arm for arm in compare(str(ROOT / "runs" / study))}

    def row(name: str) -> list[str]:
        arm, shuffled = arms[name], f"{name} shuffled"
        area = "{value:.3f} [{low:.3f}, {high:.3f}]".format_map(arm["auc"])
        own = [name, area, f"{arm['final_success']['value']:.1%}", arm["verdict"] or ""]
        if shuffled not in arms:
            return own + ["", ""]
        control = f"{arms[shuffled]['auc']['value']:.3f}, {arms[shuffled]['verdict']}"
        return own + [control, compare(folders[shuffled], folders[name])[1]["verdict"]]

    header = ["Heads", "Area", "Final success", "Against none", "Shuffled, against none", "Against shuffled"]
    table(header, (row(name) for name in arms if not name.endswith("shuffled")))
    seeds = ([name, " ".join(f"{run['auc']:.3f}" for run in arm["seeds"])] for name, arm in arms.items())
    table(["Heads", "Every seed's area"], seeds)


def compare(*directories: str) -> list[dict]:
    return json.loads(auxrl("compare", *directories, "--no-report", "--json"))["arms"]


STUDIES: dict[str, Callable[[str], None]] = {
    "boss": boss,
    "babyai": to_target,
    "pickuploc": to_target,
    "putnextlocal-grid": to_target,
    "putnextlocal": to_target,
    "few-frames": to_target,
    "harmless": labels,
    "labels-gotolocal": labels,
    "labels-putnextlocal": labels,
}

if __name__ == "__main__":
    build()
    for name in sys.argv[1:] or STUDIES:
        STUDIES[name](name)
