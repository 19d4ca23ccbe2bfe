"""Heads in a one-file PPO in CleanRL's style: `python examples/cleanrl_ppo.py`. The lines marked `aux` add them."""

from typing import Any

import auxrl  # aux
import gymnasium as gym
import torch
from auxrl.torch import SupervisedLossUpdater  # aux
from torch import nn

ENVS, STEPS, WIDTH, DISCOUNT, LAMBDA = 8, 32, 64, 0.98, 0.9
AUX = ["spin:continuous", "moving_right:binary=0.5"]  # aux


class Labelled(gym.Wrapper):
    """CartPole, with two labels in `info`."""

    def reset(self, **keywords: Any) -> tuple:
        seen, info = self.env.reset(**keywords)
        return seen, info | {"spin": seen[3], "moving_right": seen[1] > 0}

    def step(self, action: int) -> tuple:
        seen, *outcome, info = self.env.step(action)
        return seen, *outcome, info | {"spin": seen[3], "moving_right": seen[1] > 0}


def train(frames: int = 60_000) -> dict[str, float]:
    torch.manual_seed(0)
    envs = gym.vector.SyncVectorEnv([lambda: Labelled(gym.make("CartPole-v1"))] * ENVS, autoreset_mode="SameStep")
    body = nn.Sequential(nn.Linear(4, WIDTH), nn.LayerNorm(WIDTH), nn.Tanh(), nn.Linear(WIDTH, WIDTH), nn.Tanh())
    actor, critic = nn.Linear(WIDTH, 2), nn.Linear(WIDTH, 1)
    collector, heads = auxrl.ExtraInfoCollector(AUX, STEPS, ENVS), SupervisedLossUpdater(AUX, WIDTH)  # aux
    agent = nn.ModuleList([body, actor, critic, heads])  # aux
    optimizer = torch.optim.Adam(agent.parameters(), 2e-3, eps=1e-5)

    seen, info = envs.reset(seed=0)
    for update in range(frames // (ENVS * STEPS)):
        observations, actions = torch.zeros(STEPS, ENVS, 4), torch.zeros(STEPS, ENVS)
        log_probabilities, rewards, ends, advantages = torch.zeros(4, STEPS, ENVS)
        with torch.no_grad():
            for step in range(STEPS):
                collector.record(step, info)  # aux
                observations[step] = torch.from_numpy(seen)
                policy = torch.distributions.Categorical(logits=actor(body(observations[step])))
                actions[step] = policy.sample()
                log_probabilities[step] = policy.log_prob(actions[step])
                seen, reward, terminated, truncated, info = envs.step(actions[step].long().numpy())
                rewards[step], ends[step] = torch.from_numpy(reward / 50), torch.from_numpy(terminated | truncated)
            values = critic(body(torch.cat([observations, torch.from_numpy(seen)[None]])))[..., 0]
        advantage = torch.zeros(ENVS)
        for step in reversed(range(STEPS)):
            ahead = DISCOUNT * (1 - ends[step]) * (values[step + 1] + LAMBDA * advantage)
            advantages[step] = advantage = rewards[step] + ahead - values[step]
        targets, advantages = advantages + values[:-1], (advantages - advantages.mean()) / (advantages.std() + 1e-8)

        labels = collector.finish(by_step=True)  # aux: rows in the order of `flatten`
        for rows in (part for _ in range(4) for part in torch.randperm(STEPS * ENVS).chunk(2)):
            features = body(observations.flatten(0, 1)[rows])
            policy = torch.distributions.Categorical(logits=actor(features))
            ratio = (policy.log_prob(actions.flatten()[rows]) - log_probabilities.flatten()[rows]).exp()
            gain = torch.min(ratio * advantages.flatten()[rows], ratio.clamp(0.8, 1.2) * advantages.flatten()[rows])
            loss = (-gain + (critic(features)[:, 0] - targets.flatten()[rows]) ** 2 - 0.01 * policy.entropy()).mean()
            loss = loss + heads.loss(features, labels, rows)  # aux
            optimizer.zero_grad()
            loss.backward()
            nn.utils.clip_grad_norm_(agent.parameters(), 0.5)
            optimizer.step()
        metrics = heads.take_metrics()  # aux
        if update % 20 == 0:
            print(f"{ends.sum():.0f} falls in update {update}; the spin's R² is {metrics['aux/spin/r2']:.2f}")
    return metrics


if __name__ == "__main__":
    train()
