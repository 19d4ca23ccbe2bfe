"""The Python package beside Stable-Baselines3 on the same Python environments, and `make_vec` beside EnvPool.

pip install . -r benches/requirements.txt
python benches/python_speed.py [training] [levels]
"""

import functools
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from statistics import median
from typing import Any

import auxrl
import envpool
import gymnasium as gym
import numpy as np
import sb3_peer
from command import CORES, table, use_two_cores

ROUNDS = 3


class Screen(gym.Env):
    """Atari's observations, at next to no cost."""

    observation_space, action_space = gym.spaces.Box(0, 255, (4, 84, 84), np.uint8), gym.spaces.Discrete(4)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple:
        super().reset(seed=seed)
        self.pixels, self.steps = self.np_random.integers(256, size=(4, 84, 84), dtype=np.uint8), 0
        return self.pixels, {}

    def step(self, action: int) -> tuple:
        self.steps += 1
        return self.pixels, float(action == 0), self.steps == 200, False, {}


class Slow(gym.Wrapper):
    """Works for half a millisecond more at each step."""

    def step(self, action: int) -> tuple:
        end = time.process_time() + 5e-4
        while time.process_time() < end:
            pass
        return super().step(action)


# Each with the frames that auxrl is timed on. The peer gets a twentieth of them, in whole updates.
ENVIRONMENTS: dict[str, tuple[Callable[[], gym.Env], int]] = {
    "CartPole-v1": (functools.partial(gym.make, "CartPole-v1"), 50_000),
    "Pendulum-v1": (functools.partial(gym.make, "Pendulum-v1"), 60_000),
    "Images of 4×84×84": (Screen, 2048),
    "CartPole, slowed by 0.5 ms": (lambda: Slow(gym.make("CartPole-v1")), 7000),
}


def ours(make: Callable[[], gym.Env], frames: int, core: str) -> float:
    with tempfile.TemporaryDirectory() as out:
        flags: dict[str, Any] = {"frames": frames, "eval_every": frames, "eval_episodes": 1}
        return auxrl.train(make, core=core, out=out, **flags).summary["fps"]


def stepping_speed(make: Callable[[], gym.Env]) -> float:
    """Of a bare loop on one core."""
    env, steps = make(), 0
    actions = [env.action_space.sample() for _ in range(50)]
    env.reset(seed=0)
    started = time.perf_counter()
    while time.perf_counter() - started < 0.2:
        for action in actions:
            if any(env.step(action)[2:4]):
                env.reset()
        steps += len(actions)
    return steps / (time.perf_counter() - started)


def training() -> Iterator[list[str]]:
    for name, (make, frames) in ENVIRONMENTS.items():
        for core, peer in [("none", "PPO"), ("lstm", "RecurrentPPO")]:
            theirs = functools.partial(sb3_peer.speed, make, frames // 20, core == "lstm")
            # The peer gets the best of its thread counts and, where steps are slow, of its vector environments.
            ways = [(1, False), (CORES, False)] + [(1, True)] * ("slowed" in name)
            way = max(ways, key=lambda way: theirs(*way))
            rounds = [(ours(make, frames, core), theirs(*way), stepping_speed(make)) for _ in range(ROUNDS)]
            own, other, bare = map(median, zip(*rounds))
            yield [f"{name}, {peer}", f"{bare:,.0f}", f"{other:,.0f}", f"{own:,.0f}", f"{own / other:.1f}×"]


def vector_speed(env: Any) -> float:
    actions = np.random.default_rng(0).integers(7, size=(100, env.num_envs))
    env.reset()
    steps, started = 0, time.perf_counter()
    while time.perf_counter() - started < 0.3:
        env.step(actions[steps % 100])
        steps += 1
    return steps * env.num_envs / (time.perf_counter() - started)


def levels() -> Iterator[list[str]]:
    for name in ["BabyAI-GoToLocal-v0", "BabyAI-BossLevel-v0", "MiniGrid-DoorKey-8x8-v0"]:
        for count in [16, 256, 4096]:
            envs = [auxrl.make_vec(name, count), auxrl.make_vec(name, count, ["expert_action", "target_cell"])]
            envs += [envpool.make_gymnasium(name, num_envs=count, num_threads=threads) for threads in [1, CORES]]
            own, labelled, *theirs = map(median, zip(*([vector_speed(env) for env in envs] for _ in range(ROUNDS))))
            speeds = (f"{speed:,.0f}" for speed in [max(theirs), own])
            yield [f"{name}, {count}", *speeds, f"{own / max(theirs):.0f}×", f"{labelled:,.0f}"]


if __name__ == "__main__":
    use_two_cores()
    parts = sys.argv[1:] or ["training", "levels"]
    if "training" in parts:
        table(["Environment and peer", "Bare steps", "Peer", "auxrl", "Ratio"], training())
    if "levels" in parts:
        table(["Level and environments", "EnvPool", "`make_vec`", "Ratio", "With two labels"], levels())
