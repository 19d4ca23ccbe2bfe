"""Environments small enough to work out by hand, and ways to start and read a run."""

import csv
import os
import subprocess
import sys
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
from gymnasium import spaces

SMALL = dict(envs=4, steps=8, width=16, frames=64, eval_episodes=2, log_every=1)


class Counter(gym.Env):
    """Counts its steps, and earns 1 for each. `info` is a function of the count."""

    observation_space = spaces.Box(0, np.inf, (1,))
    action_space = spaces.Discrete(2)

    def __init__(self, info=lambda step: {"step": step}, length=3, truncates=False, pause=0):
        self.info, self.length, self.truncates, self.pause = info, length, truncates, pause

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.count = 0
        return np.float32([0]), self.info(0)

    def step(self, action):
        time.sleep(self.pause)
        self.count += 1
        ends = self.count == self.length
        return (
            np.float32([self.count]),
            1.0,
            ends and not self.truncates,
            ends and self.truncates,
            self.info(self.count),
        )


class Fragile(Counter):
    """Does `fault` on its 100th step, for as long as there is a file named `broken`."""

    def __init__(self, fault):
        super().__init__()
        self.fault, self.steps = fault, 0

    def step(self, action):
        self.steps += 1
        if self.steps == 100 and os.path.exists("broken"):
            self.fault()
        return super().step(action)


class Quiz(gym.Env):
    """One step. `show` makes an observation of the answer, which is 0 or 1, and the action must give it."""

    action_space = spaces.Discrete(2)

    def __init__(self, space, show):
        self.observation_space, self.show = space, show

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.answer = int(self.np_random.integers(2))
        return self.show(self.answer, self.np_random), {"answer": self.answer}

    def step(self, action):
        return self.show(0, self.np_random), float(action == self.answer), True, False, {}


class Aim(gym.Env):
    """One step, whose reward falls with the distance from the target that the observation names."""

    observation_space = spaces.Discrete(2)

    def __init__(self, space, targets):
        self.action_space, self.targets = space, targets

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.shown = int(self.np_random.integers(2))
        return self.shown, {}

    def step(self, action):
        assert self.action_space.contains(action), action
        return 0, -np.abs(np.subtract(action, self.targets[self.shown])).sum(), True, False, {}


class Match(gym.Env):
    """Each of ten steps shows one of four cues, through `show`, and naming it pays 1."""

    action_space = spaces.Discrete(4)

    def __init__(self, space=spaces.Box(0, 1, (4,)), show=lambda cue: np.eye(4, dtype=np.float32)[cue]):
        self.observation_space, self.show = space, show

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return self.observe(), {}

    def step(self, action):
        self.steps += 1
        reward = float(action == self.cue)
        return self.observe(), reward, self.steps == 10, False, {}

    def observe(self):
        self.cue = int(self.np_random.integers(4))
        return self.show(self.cue)


class Warehouse(Counter):
    """Its size shows only after hundreds of steps."""

    def __init__(self, size=5, seed=None, log_dir=None):
        super().__init__(length=100 * size)


def curves(run):
    with open(Path(run) / "log.csv") as log:
        rows = list(csv.DictReader(log))
    return {tag: [float(row[tag]) for row in rows if row[tag]] for tag in rows[0] if not tag.startswith("time/")}


def weights(run):
    return (Path(run) / "weights.safetensors").read_bytes()


gym.register("Counter-v0", Counter)
gym.register("Broken-v0", lambda: Counter(info=lambda step: {"share": 1 / (60 - step)}, length=100))


COMMAND = Path(sys.executable).with_name("auxrl")


def command(arguments, status=0):
    done = subprocess.run([COMMAND, *arguments.split()], capture_output=True, text=True)
    assert done.returncode == status, done.stderr
    return done.stderr if status else done.stdout
