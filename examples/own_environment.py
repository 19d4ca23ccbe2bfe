"""Heads on your own Gymnasium environment: `python examples/own_environment.py`.

The agent walks a row of rooms to the one that a sign named at the start. Each key of `info` can be a head.
"""

from typing import Any

import auxrl
import gymnasium as gym

ROOMS, ROOM_SIZE = 4, 3
LEFT, RIGHT, STOP = range(3)


class Rooms(gym.Env):
    observation_space = gym.spaces.Dict(
        sign=gym.spaces.Discrete(ROOMS + 1), place_in_room=gym.spaces.Discrete(ROOM_SIZE)
    )
    action_space = gym.spaces.Discrete(3)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[dict, dict]:
        super().reset(seed=seed)
        self.goal, self.place, self.steps = int(self.np_random.integers(ROOMS)), 0, 0
        return self.observe(), self.info()

    def step(self, action: int) -> tuple[dict, float, bool, bool, dict]:
        self.place = min(max(self.place + (action == RIGHT) - (action == LEFT), 0), ROOMS * ROOM_SIZE - 1)
        self.steps += 1
        reward = float(action == STOP and self.place // ROOM_SIZE == self.goal)
        return self.observe(), reward, action == STOP, self.steps == 20, self.info()

    def observe(self) -> dict:
        return {"sign": self.goal if self.steps == 0 else ROOMS, "place_in_room": self.place % ROOM_SIZE}

    def info(self) -> dict:
        return {"room": self.place // ROOM_SIZE, "near_wall": self.place in (0, ROOMS * ROOM_SIZE - 1)}


def train() -> auxrl.Run:
    return auxrl.train(Rooms, aux=["near_wall:binary=0.5", "room:multiclass4"], score="success", target_success=0.99)


if __name__ == "__main__":
    run = train()
    print(f"Success {run.summary['success']:.0%} after {run.summary['frames']} frames, in {run.directory}")
    action, predictions = auxrl.load(run).act(Rooms().reset(seed=0)[0])
    print(f"First action {action}, with the predictions {predictions}")
