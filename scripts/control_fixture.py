"""Writes tests/data/control.json: Gymnasium's pendulum and cart-pole, under actions that the test repeats."""

import json
import math
from pathlib import Path

import gymnasium as gym
import numpy as np


def episode(id: str, seed: int) -> dict:
    """Every tenth observation and the last, and the return. Odd seeds balance the pole.

    They stop at 200 steps: without feedback the pole is unstable, and after that long it has blown rounding up.
    """
    env = gym.make(id)
    observations, actions, total, ends = [env.reset(seed=seed)[0]], list[float](), 0.0, (False, False)
    while not any(ends) and len(actions) < 200:
        # Eighths are exact in any precision. Some are beyond the motor's bounds.
        wave = round(10 * math.sin(0.2 * (1 + seed % 5) * len(actions))) / 8
        lean = float(np.dot(observations[-1], [0.02, 0.1, 1, 0.3])) if id == "CartPole-v1" and seed % 2 else wave
        actions.append(int(lean > 0) if id == "CartPole-v1" else wave)
        observation, reward, *flags, _ = env.step(actions[-1] if id == "CartPole-v1" else np.array([2 * wave]))
        observations.append(observation)
        total, ends = total + float(reward), (bool(flags[0]), bool(flags[1]))
    kept = [[round(float(number), 6) for number in own] for own in [*observations[::10], observations[-1]]]
    return dict(id=id, seed=seed, actions=actions, observations=kept, total=total, ends=ends)


if __name__ == "__main__":
    cases = [episode(id, seed) for id in ["Pendulum-v1", "CartPole-v1"] for seed in [0, 1, 2, 2**63 + 5]]
    path = Path(__file__).resolve().parent.parent / "tests/data/control.json"
    path.write_text(json.dumps(cases, separators=(",", ":")) + "\n")
