"""The environment of `tests/data/python-format-1`. Format 1 read its grid channels first, without large bounds."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class Depot(gym.Env):
    observation_space = spaces.Dict(grid=spaces.Box(0, 1, (5, 5, 6)), clock=spaces.Box(0, 2e6, (1,), np.float64))
    action_space = spaces.Box(np.float32([-2, -3e6]), np.float32([2, 3e6]))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return self.observe()

    def step(self, action):
        self.steps += 1
        observation, info = self.observe()
        return observation, -float(np.abs(action - 1).sum()), self.steps == 5, False, info

    def observe(self):
        grid = self.np_random.random((5, 5, 6), np.float32)
        return {"grid": grid, "clock": np.float64([1e6 + self.steps])}, {"late": self.steps > 2}


gym.register("Depot-v0", Depot)
