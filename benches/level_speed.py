"""Steps a second of the levels on one core, with random actions, beside EnvPool on one thread.

pip install -r benches/requirements.txt
python benches/level_speed.py [PATTERN]
"""

import contextlib
import json
import multiprocessing
import re
import subprocess
import sys
import time

import envpool
import numpy as np
from command import ROOT, auxrl, build

ENVS, STEPS = 256, 150


def build_stepper() -> str:
    command = ["cargo", "bench", "--package", "auxrl-envs", "--bench", "steps", "--no-run", "--message-format", "json"]
    lines = subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.PIPE).stdout.splitlines()
    return str(next(filter(None, (json.loads(line).get("executable") for line in lines))))


def envpool_speed(name: str) -> float:
    pool = envpool.make(name, env_type="gymnasium", num_envs=ENVS, num_threads=1)
    actions = np.random.default_rng(0).integers(pool.action_space.n, size=(STEPS, ENVS), dtype=np.int32)
    pool.reset()
    started = time.perf_counter()
    for step in actions:
        pool.step(step)
    return ENVS * STEPS / (time.perf_counter() - started)


def envpool_speed_unless_hung(name: str) -> float | None:
    """Some of EnvPool's generators retry for ever, so each level gets a process that can be ended."""
    with multiprocessing.get_context("fork").Pool(1) as pool, contextlib.suppress(multiprocessing.TimeoutError):
        return pool.apply_async(envpool_speed, [name]).get(timeout=10)
    return None


def main() -> None:
    build()
    stepper, theirs = build_stepper(), set(envpool.list_all_envs())
    ratios: dict[str, tuple[float, float]] = {}
    print("| Level | EnvPool | auxrl | Ratio | With all labels | Ratio |\n|---|--:|--:|--:|--:|--:|")
    for name in auxrl("envs").split():
        # Where Minigrid has since raised a level's version, EnvPool has the one before.
        peer = name if name in theirs else re.sub(r"\d$", "0", name)
        if peer in theirs and re.search("".join(sys.argv[1:2]), name):
            if (base := envpool_speed_unless_hung(peer)) is None:
                print(f"| {name} | hangs | | | | |")
                continue
            line = subprocess.check_output([stepper, name], text=True)
            plain, labelled = map(float, line.split()[1:])
            ratios[name] = plain / base, labelled / base
            figures = f"{base:,.0f} | {plain:,.0f} | {plain / base:.0f}× | {labelled:,.0f} | {labelled / base:.1f}×"
            print(f"| {name} | {figures} |", flush=True)
    for column, (family, title) in enumerate(
        [("", "levels without labels"), ("BabyAI", "BabyAI levels with all labels")]
    ):
        ranked = sorted((pair[column], name) for name, pair in ratios.items() if name.startswith(family))
        lowest = ", ".join(f"{ratio:.1f}× on {name}" for ratio, name in ranked[:3])
        if ranked:
            print(f"\nOver {len(ranked)} {title}: median {ranked[len(ranked) // 2][0]:.1f}×; lowest {lowest}")


if __name__ == "__main__":
    main()
