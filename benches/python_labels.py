"""What useless heads cost on a Python environment, and what large labels cost in time.

pip install . -r benches/requirements.txt
python benches/python_labels.py [harmless] [sizes]
"""

import json
import statistics
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import auxrl
import gymnasium as gym
import numpy as np
from command import CORES, ROOT, measure, table

SEEDS = range(1, 21)
# CartPole is learnt by then, so a delay shows in the area.
FRAMES = 60_000
BEST_RETURN = 500
USELESS = {
    "constant": lambda env: False,
    "noise": lambda env: hash(tuple(env.unwrapped.state)) % 2,
    "easy": lambda env: env.unwrapped.state[0] > 0,
}
ROUNDS = 3


def train_useless(folder: Path, label: str, seed: int) -> None:
    out = folder / f"{label or 'none'}-{seed}"
    settings: dict[str, Any] = dict(aux=label and f"{label}:binary", frames=FRAMES, eval_every=6000, eval_episodes=10)
    if not (out / "summary.json").exists():
        auxrl.train("CartPole-v1", labels=USELESS, seed=seed, threads=1, out=out, **settings)


def harmless() -> None:
    folder = ROOT / "runs/harmless-cartpole"
    with ProcessPoolExecutor(CORES) as pool:
        for run in [pool.submit(train_useless, folder, label, seed) for label in ["", *USELESS] for seed in SEEDS]:
            run.result()
    command = [sys.executable, "-m", "auxrl", "compare", str(folder), "--no-report", "--json"]
    rows = []
    for arm in json.loads(measure(command).output)["arms"]:
        areas = [run["auc"] / BEST_RETURN for run in arm["seeds"]]
        every_seed = " ".join(f"{area:.2f}" for area in areas)
        rows.append([arm["name"], f"{statistics.mean(areas):.3f}", arm["verdict"] or "", every_seed])
    table(["Head", "Area", "Verdict", "Every seed"], rows)


class Flags(gym.Wrapper):
    """CartPole, with flags in `info`: as one array, and each under a key of its own."""

    def __init__(self, elements: int, keys: int) -> None:
        super().__init__(gym.make("CartPole-v1"))
        draws = np.random.default_rng(0).random((8, elements + keys)) < 0.3
        self.infos = [{f"f{key}": bool(row[key]) for key in range(keys)} | {"array": row[keys:]} for row in draws]

    def step(self, action: int) -> tuple:
        *outcome, _ = self.env.step(action)
        return *outcome, self.infos[int(outcome[0][2] * 100) % len(self.infos)]


def seconds(make: Any, **settings: Any) -> str:
    def once() -> float:
        with tempfile.TemporaryDirectory() as out:
            return auxrl.train(make, frames=20_000, eval_episodes=2, workers=0, out=out, **settings).summary["seconds"]

    return f"{statistics.median(once() for _ in range(ROUNDS)):.2f} s"


def sizes() -> None:
    from popgym.envs.autoencode import AutoencodeEasy

    rows = [["CartPole, no head", seconds(lambda: Flags(0, 0))]]
    for keys in [100, 400]:
        heads = [f"f{key}:binary" for key in range(keys)]
        rows.append([f"{keys} heads", seconds(lambda: Flags(0, keys), aux=heads)])
    for elements in [100, 1000, 10_000]:
        rows.append([f"One head of {elements:,} flags", seconds(lambda: Flags(elements, 0), aux="array:binary")])
    labels = {"state": lambda env: env.unwrapped.get_state()}
    rows.append(["POPGym's AutoencodeEasy, no head", seconds(AutoencodeEasy)])
    rows.append(["Its state", seconds(AutoencodeEasy, labels=labels, aux={"state": AutoencodeEasy().state_space})])
    table(["20,000 frames", "Time"], rows)


if __name__ == "__main__":
    for name in sys.argv[1:] or ["harmless", "sizes"]:
        {"harmless": harmless, "sizes": sizes}[name]()
