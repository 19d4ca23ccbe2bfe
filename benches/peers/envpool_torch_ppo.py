"""A fast BabyAI trainer as a Python user would assemble it: EnvPool's C++ levels and PyTorch.

It is a speed baseline, with the network and settings of `auxrl train --preset recipe`.
Needs `pip install torch envpool`. Prints one JSON line.

    python envpool_torch_ppo.py --env BabyAI-GoToLocal-v0 --threads 2
"""

import argparse
import json
import time

import envpool
import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

TYPES, COLORS, STATES = 11, 6, 3
CELLS, ACTIONS, MAX_WORDS, VOCABULARY = 49, 7, 16, 64


def parse_args() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    defaults = dict(
        env="BabyAI-GoToLocal-v0", seed=1, threads=2, frames=3_000_000, target=0.99,
        eval_every=100_000, eval_episodes=1000, envs=256, steps=16, epochs=1, minibatches=8,
        lr=2e-3, discount=0.97, gae_lambda=0.9, entropy=0.01, width=128, cell_width=8,
    )  # fmt: skip
    for name, value in defaults.items():
        parser.add_argument("--" + name.replace("_", "-"), type=type(value), default=value)
    parser.add_argument("--compile", action="store_true", help="torch.compile the trunk")
    return parser.parse_args()


class Missions:
    """Gives each distinct mission a row of word ids, so that it is encoded once per batch."""

    def __init__(self) -> None:
        self.ids: dict[bytes, int] = {}
        self.words: dict[bytes, int] = {}
        self.tokens = torch.zeros(20_000, MAX_WORDS, dtype=torch.long)

    def lookup(self, row: np.ndarray) -> int:
        text = row.tobytes().rstrip(b"\0")
        if text not in self.ids:
            words = [self.words.setdefault(w, len(self.words) + 1) for w in text.split()]
            self.tokens[len(self.ids), : len(words)] = torch.tensor(words)
            self.ids[text] = len(self.ids)
        return self.ids[text]


class Levels:
    """EnvPool resets on the step after an episode ends; `fresh` marks where that just happened."""

    def __init__(self, args: argparse.Namespace, count: int, seed: int, missions: Missions):
        self.pool = envpool.make(args.env, env_type="gymnasium", num_envs=count, num_threads=args.threads, seed=seed)
        self.missions = missions
        self.mission = np.zeros(count, np.int64)
        self.done = np.zeros(count, bool)
        self.observe(self.pool.reset()[0], np.ones(count, bool))

    def observe(self, obs: dict, fresh: np.ndarray) -> None:
        image = obs["image"].reshape(-1, CELLS, 3)
        self.cells = torch.from_numpy((image[..., 0] * COLORS + image[..., 1]) * STATES + image[..., 2])
        self.fresh = torch.from_numpy(fresh)
        for i in fresh.nonzero()[0]:
            self.mission[i] = self.missions.lookup(obs["mission"][i])

    def step(self, actions: torch.Tensor) -> torch.Tensor:
        obs, reward, terminated, truncated, _ = self.pool.step(actions.int().numpy())
        self.observe(obs, self.done)
        self.done = terminated | truncated
        return torch.from_numpy(reward).float()


class Agent(nn.Module):
    def __init__(self, width: int, cell_width: int, missions: Missions):
        super().__init__()
        self.missions = missions
        self.parts = nn.Embedding(TYPES + COLORS + STATES, 32)
        self.word = nn.Embedding(VOCABULARY, 64, padding_idx=0)
        self.cell = nn.Linear(32, cell_width)
        self.view = nn.Linear(CELLS * cell_width, width)
        self.norm = nn.LayerNorm(width)
        self.gates = nn.Linear(width, 3 * width)
        self.hidden = nn.Linear(width, width)
        self.out = nn.Linear(width, ACTIONS + 1)
        nn.init.normal_(self.parts.weight, std=0.6)
        nn.init.normal_(self.word.weight[1:], std=0.2)
        for layer, gain in (self.cell, 1.4), (self.view, 1.4), (self.hidden, 1.4), (self.out, 0.01):
            nn.init.orthogonal_(layer.weight, gain)
            nn.init.zeros_(layer.bias)
        codes = torch.cartesian_prod(torch.arange(TYPES), torch.arange(COLORS), torch.arange(STATES))
        self.codes = codes + torch.tensor([0, TYPES, TYPES + COLORS])

    def encode(self, cells: torch.Tensor, mission: torch.Tensor) -> torch.Tensor:
        """Computes one feature row per (mission, cell code) pair in the batch, then gathers."""
        missions, mission = mission.unique(return_inverse=True)
        present = torch.bincount(cells.flatten(), minlength=len(self.codes)) > 0
        scale, shift = self.word(self.missions.tokens[missions]).sum(1)[:, None].chunk(2, -1)
        table = self.cell(F.relu(self.parts(self.codes[present]).sum(1) * (1 + scale) + shift))
        rows = (present.cumsum(0) - 1)[cells.long()] + mission[..., None] * table.shape[1]
        return table.flatten(0, 1).index_select(0, rows.flatten()).view(*cells.shape[:2], -1)

    def trunk(self, view: torch.Tensor, memory: torch.Tensor, fresh: torch.Tensor) -> tuple[torch.Tensor, ...]:
        x = F.relu(self.norm(self.view(view)))
        candidate, update, gate = self.gates(x).chunk(3, -1)
        update = update.sigmoid()
        states = []
        for keep, write in zip(((1 - update) * ~fresh[..., None]).unbind(), (update * candidate).unbind()):
            memory = torch.addcmul(write, keep, memory)
            states.append(memory)
        out = self.out(F.relu(self.hidden(torch.stack(states) * gate.sigmoid() + x)))
        return out[..., :ACTIONS].log_softmax(-1), out[..., ACTIONS], memory

    def act(self, levels: Levels, memory: torch.Tensor) -> tuple[torch.Tensor, ...]:
        view = self.encode(levels.cells[None], torch.from_numpy(levels.mission)[None])
        log_probs, value, memory = self.trunk(view, memory, levels.fresh[None])
        return log_probs[0], value[0], memory


@torch.no_grad()
def success_rate(agent: Agent, args: argparse.Namespace) -> float:
    levels = Levels(args, args.eval_episodes, 10**9, agent.missions)
    memory = torch.zeros(args.eval_episodes, args.width)
    ended, solved = np.zeros((2, args.eval_episodes), bool)
    while not ended.all():
        log_probs, _, memory = agent.act(levels, memory)
        solved |= ~ended & (levels.step(log_probs.argmax(1)).numpy() > 0)
        ended |= levels.done
    return float(solved.mean())


@torch.no_grad()
def collect(agent: Agent, levels: Levels, memory: torch.Tensor, args: argparse.Namespace) -> tuple:
    rows = []
    for _ in range(args.steps):
        log_probs, value, memory = agent.act(levels, memory)
        action = (log_probs - torch.empty_like(log_probs).exponential_().log()).argmax(1, True)
        seen = levels.cells, torch.tensor(levels.mission), levels.fresh, torch.tensor(~levels.done)
        reward = levels.step(action[:, 0])
        rows.append((*seen, action, log_probs.gather(1, action), value, reward, torch.tensor(~levels.done)))
    *batch, values, rewards, goes_on = map(torch.stack, zip(*rows))
    advantages, advantage, next_value = torch.zeros_like(values), 0, agent.act(levels, memory)[1]
    for t in reversed(range(args.steps)):
        ahead = args.discount * goes_on[t] * (next_value + args.gae_lambda * advantage)
        advantages[t] = advantage = rewards[t] + ahead - values[t]
        next_value = values[t]
    live = advantages[batch[3]]
    return (*batch, (advantages - live.mean()) / (live.std() + 0.1), advantages + values), memory


def update(
    agent: Agent, optimizer: torch.optim.Optimizer, batch: tuple, memory: torch.Tensor, args: argparse.Namespace
) -> None:
    for _ in range(args.epochs):
        for envs in torch.randperm(args.envs).chunk(args.minibatches):
            cells, mission, fresh, live, action, old, advantage, target = (x[:, envs] for x in batch)
            log_probs, value, _ = agent.trunk(agent.encode(cells, mission), memory[envs], fresh)
            ratio = (log_probs.gather(2, action) - old)[..., 0].exp()
            loss = -torch.min(ratio * advantage, ratio.clamp(0.8, 1.2) * advantage)
            loss += 0.5 * (value - target) ** 2 + args.entropy * (log_probs.exp() * log_probs).sum(-1)
            optimizer.zero_grad()
            ((loss * live).sum() / live.sum()).backward()
            nn.utils.clip_grad_norm_(agent.parameters(), 0.5, foreach=True)
            optimizer.step()


def main() -> None:
    args = parse_args()
    torch.manual_seed(args.seed)
    torch.set_num_threads(args.threads)
    torch.set_flush_denormal(True)
    agent = Agent(args.width, args.cell_width, Missions())
    if args.compile:
        agent.trunk = torch.compile(agent.trunk, dynamic=False)  # type: ignore[method-assign]
    optimizer = torch.optim.Adam(agent.parameters(), args.lr, eps=1e-5, fused=True)
    levels = Levels(args, args.envs, args.seed * args.envs, agent.missions)
    memory = torch.zeros(args.envs, args.width)
    per_update, frames, success, durations = args.envs * args.steps, 0, 0.0, []
    while frames < args.frames and success < args.target:
        start = time.perf_counter()
        optimizer.param_groups[0]["lr"] = args.lr * max(0.05, 1 - frames / args.frames)
        batch, next_memory = collect(agent, levels, memory, args)
        update(agent, optimizer, batch, memory, args)
        memory, frames = next_memory, frames + per_update
        durations.append(time.perf_counter() - start)
        if frames % args.eval_every < per_update:
            success = success_rate(agent, args)
    # The median leaves compilation out, and evaluation is not timed: both favour this baseline.
    fps = per_update / float(np.median(durations))
    print(
        json.dumps(dict(env=args.env, frames=frames, success=success, fps=round(fps), seconds=round(frames / fps, 1)))
    )


if __name__ == "__main__":
    main()
