"""Heads on Stable-Baselines3's PPO: `python examples/stable_baselines3_ppo.py`. The class `WithHeads` adds them."""

from typing import Any

import auxrl
import gymnasium as gym
import torch
from auxrl.torch import SupervisedLossUpdater
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env

ENVS, STEPS, WIDTH = 8, 32, 64
AUX = ["spin:continuous", "moving_right:binary=0.5"]


class WithHeads(PPO):
    """After each update, trains the heads and the actor's layers on the same rollout."""

    def _setup_model(self) -> None:
        """Is called for a new model, and for one that is being loaded."""
        super()._setup_model()
        self.collector = auxrl.ExtraInfoCollector(AUX, self.n_steps, self.n_envs)
        self.heads = SupervisedLossUpdater(AUX, WIDTH)
        self.aux_optimizer = torch.optim.Adam([*self.policy.parameters(), *self.heads.parameters()], 1e-3)
        self.infos: list[dict] = []

    def _get_torch_save_params(self) -> tuple[list[str], list[str]]:
        """Puts the heads and their optimiser among what `save` and `load` keep."""
        modules, tensors = super()._get_torch_save_params()
        return [*modules, "heads", "aux_optimizer"], tensors

    def record(self, variables: dict[str, Any], _: dict[str, Any]) -> bool:
        """Is called after each step, whose `infos` are for the next, unless the episode has ended."""
        self.collector.record(variables["n_steps"], self.infos or [{}] * self.n_envs)
        each = zip(variables["infos"], variables["dones"], self.env.reset_infos)
        self.infos = [first if ended else info for info, ended, first in each]
        return True

    def train(self) -> None:
        super().train()
        # PPO's update has flattened these, environment by environment.
        seen, labels = torch.as_tensor(self.rollout_buffer.observations), self.collector.finish()
        for rows in torch.randperm(len(labels)).chunk(4):
            self.aux_optimizer.zero_grad()
            self.heads.loss(self.policy.mlp_extractor.forward_actor(seen[rows]), labels, rows).backward()
            self.aux_optimizer.step()
        self.metrics = self.heads.take_metrics()
        for tag, value in self.metrics.items():
            self.logger.record(tag, value)


class Labelled(gym.Wrapper):
    """CartPole, with two labels in the `info` of each step. An episode's first frame goes without."""

    def step(self, action: int) -> tuple:
        seen, *outcome, info = self.env.step(action)
        return seen, *outcome, info | {"spin": seen[3], "moving_right": seen[1] > 0}


def train(frames: int = 30_000) -> dict[str, float]:
    env = make_vec_env("CartPole-v1", ENVS, wrapper_class=Labelled)
    model = WithHeads("MlpPolicy", env, n_steps=STEPS, n_epochs=4, learning_rate=1e-3, seed=0, device="cpu", verbose=1)
    return model.learn(frames, callback=model.record, log_interval=20).metrics


if __name__ == "__main__":
    train()
