"""Training speed beside the peers, with the same network and settings, on two cores. It takes about ten minutes.

pip install -r benches/requirements.txt
python benches/training_speed.py
"""

import argparse
import json
import sys
import tempfile
from collections.abc import Callable
from statistics import median
from typing import NamedTuple

from command import CORES, ROOT, build, measure, spread, table, train, use_two_cores

SEVEN = "seen_state,visit_proportion,see_door,see_obj,in_front_of_what,obj_in_instr,bot_action"
TO_TARGET = "--preset recipe --target-success 0.99"
FIXED = "--preset recipe --frames 1M"
# A peer is at its fastest early, while few episodes end.
BRIEF = "--frames 100000 --eval-every 1000000"


class Result(NamedTuple):
    fps: float
    frames: int
    seconds: float
    megabytes: float


Trainer = Callable[[int], Result]


def at_one(heads: str) -> str:
    return ",".join(f"{head}=1" for head in heads.split(","))


def ours(flags: str, threads: int = CORES, **variables: str) -> Trainer:
    def run(seed: int) -> Result:
        summary, process = train(f"--env BabyAI-GoToLocal-v0 --seed {seed} --threads {threads} {flags}", **variables)
        if "--target-success" in flags and summary["confirmed_success"] is None:
            sys.exit(f"seed {seed} missed the target with {flags}")
        return Result(summary["fps"], summary["frames"], process.seconds, process.megabytes)

    return run


def peer(library: str, flags: str, cache: str) -> Trainer:
    """JAX keeps what it has compiled in `cache`, as PyTorch does in a place of its own."""

    def run(seed: int) -> Result:
        script = str(ROOT / f"benches/peers/envpool_{library}_ppo.py")
        command = [sys.executable, script, "--seed", str(seed), "--threads", str(CORES), *flags.split()]
        process = measure(command, JAX_COMPILATION_CACHE_DIR=cache, JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS="0")
        result = json.loads(process.output.splitlines()[-1])
        if BRIEF not in flags and not result["confirmed"]:
            sys.exit(f"seed {seed} of {library} missed the target")
        return Result(result["fps"], result["frames"], process.seconds, process.megabytes)

    return run


def groups(cache: str) -> dict[str, dict[str, Trainer]]:
    by_core = {
        core: {
            "auxrl": ours(f"{FIXED} --core {core}"),
            "EnvPool + JAX": peer("jax", f"{BRIEF} --core {core}", cache),
            "EnvPool + PyTorch, compiled, bf16": peer("torch", f"{BRIEF} --core {core} --compile --bf16", cache),
        }
        for core in ("gru", "lstm")
    }
    mingru = {
        "auxrl": ours(TO_TARGET),
        "auxrl, `--precision f32`": ours(f"{TO_TARGET} --precision f32"),
        "auxrl, AVX2 alone": ours(TO_TARGET, AUXRL_NO_AVX512="1"),
        "auxrl, default settings": ours("--target-success 0.99"),
        "EnvPool + JAX": peer("jax", "", cache),
        "EnvPool + PyTorch": peer("torch", "", cache),
    }
    costs = {
        "No heads, two threads": ours(FIXED),
        "The seven original heads": ours(f"{FIXED} --aux {at_one(SEVEN)}"),
        "All ten labels": ours(f"{FIXED} --aux {at_one(SEVEN + ',expert_action,steps_to_go,target_cell')}"),
        "One thread": ours(FIXED, threads=1),
    }
    compiled = {"EnvPool + PyTorch, compiled, bf16": peer("torch", f"{BRIEF} --compile --bf16", cache)}
    return {"mingru": mingru, "compiled": compiled, **by_core, "costs": costs}


def report(results: dict[str, dict[str, list[Result]]]) -> None:
    def best_peer(group: dict[str, list[Result]], figure: str, best: Callable) -> float:
        peers = [runs for name, runs in group.items() if name.startswith("EnvPool")]
        return best(median(getattr(run, figure) for run in runs) for runs in peers)

    speeds = {"mingru": results["mingru"] | results["compiled"], "gru": results["gru"], "lstm": results["lstm"]}
    rows = []
    for core, group in speeds.items():
        for name, runs in group.items():
            lead = median(run.fps for run in runs) / best_peer(group, "fps", max)
            memory = max(run.megabytes for run in runs)
            rows.append([f"`{core}`: {name}", spread(run.fps for run in runs), f"{lead:.1f}×", f"{memory:,.0f} MB"])
    table(["Trainer", "Frames a second", "Lead over the fastest peer", "Peak memory"], rows)

    rows, quickest = [], best_peer(results["mingru"], "seconds", min)
    for name, runs in results["mingru"].items():
        seconds = [run.seconds for run in runs]
        frames = spread((run.frames / 1e6 for run in runs), ".1f")
        rows.append([name, spread(seconds, ".2f"), f"{quickest / median(seconds):.1f}×", frames])
    table(["Trainer", "Seconds to 99%", "Lead over the fastest peer", "Million frames"], rows)

    rows, plain = [], next(iter(results["costs"].values()))
    for name, runs in results["costs"].items():
        shares = (run.fps / other.fps for run, other in zip(runs, plain))
        rows.append([name, spread(run.fps for run in runs), spread(shares, ".0%")])
    table(["Run", "Frames a second", "Of the first row, in the same round"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    rounds = parser.parse_args().rounds
    build()
    use_two_cores()
    with tempfile.TemporaryDirectory() as cache:
        trainers = groups(cache)
        results: dict = {group: {name: [] for name in members} for group, members in trainers.items()}
        # The trainers take turns, so that a slow spell of the machine falls on all of them.
        for seed in range(1, rounds + 1):
            for group, members in trainers.items():
                for name, trainer in members.items():
                    results[group][name].append(result := trainer(seed))
                    print(f"seed {seed}, {group}, {name}: {result}", file=sys.stderr)
    report(results)


if __name__ == "__main__":
    main()
