"""A fast BabyAI trainer as a Python user would assemble it: EnvPool's C++ levels and PyTorch.

It is a speed baseline, with the network and settings of `auxrl train --preset recipe`.
Prints one JSON line.

    python envpool_torch_ppo.py --env BabyAI-GoToLocal-v0 --threads 2
"""

import argparse
from collections.abc import Callable

import numpy as np
import torch
import torch.nn.functional as F
from common import ACTIONS, CELLS, COLORS, GATES, STATES, TYPES, VOCABULARY, make_pool, parse_args, train
from torch import nn

MAX_WORDS = 16


def codes(images: np.ndarray) -> torch.Tensor:
    cells = images.reshape(-1, CELLS, 3)
    return torch.from_numpy((cells[..., 0] * COLORS + cells[..., 1]) * STATES + cells[..., 2])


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
        self.pool = make_pool(args, count, seed)
        self.missions = missions
        self.mission = np.zeros(count, np.int64)
        self.done = np.zeros(count, bool)
        self.observe(self.pool.reset()[0], np.ones(count, bool))

    def observe(self, obs: dict, fresh: np.ndarray) -> None:
        self.cells = codes(obs["image"])
        self.fresh = torch.from_numpy(fresh)
        for i in fresh.nonzero()[0]:
            self.mission[i] = self.missions.lookup(obs["mission"][i])

    def step(self, actions: torch.Tensor) -> torch.Tensor:
        obs, reward, terminated, truncated, _ = self.pool.step(actions.int().numpy())
        self.observe(obs, self.done)
        self.done = terminated | truncated
        return torch.from_numpy(reward).float()


class Agent(nn.Module):
    def __init__(self, args: argparse.Namespace):
        super().__init__()
        width, cell_width, gates = args.width, args.cell_width, GATES[args.core] * args.width
        self.core, self.bf16, self.missions = args.core, args.bf16, Missions()
        self.memory_size = width * (2 if args.core == "lstm" else 1)
        self.parts = nn.Embedding(TYPES + COLORS + STATES, 32)
        self.word = nn.Embedding(VOCABULARY, 64, padding_idx=0)
        self.cell = nn.Linear(32, cell_width)
        self.view = nn.Linear(CELLS * cell_width, width)
        self.norm = nn.LayerNorm(width)
        self.gates = nn.Linear(width, gates)
        self.recurrent = nn.Linear(width, gates, bias=False) if args.core != "mingru" else nn.Identity()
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

    def remember(self, gates: torch.Tensor, keep: torch.Tensor, memory: torch.Tensor) -> tuple[torch.Tensor, ...]:
        """The core's output at each step, and the last memory."""
        outputs = []
        if self.core == "mingru":
            candidate, update, show = gates.chunk(3, -1)
            update = update.sigmoid()
            for stay, write in zip(((1 - update) * keep).unbind(), (update * candidate).unbind()):
                memory = torch.addcmul(write, stay, memory)
                outputs.append(memory)
            return torch.stack(outputs) * show.sigmoid(), memory
        for own, kept in zip(gates.unbind(), keep.unbind()):
            if self.core == "gru":
                memory = memory * kept
                (reset, stay, new), past = own.chunk(3, -1), self.recurrent(memory).chunk(3, -1)
                new = torch.addcmul(new, (reset + past[0]).sigmoid(), past[2]).tanh()
                output = memory = torch.addcmul(new, (stay + past[1]).sigmoid(), memory - new)
            else:
                output, state = (memory * kept).chunk(2, -1)
                write, stay, new, show = (own + self.recurrent(output)).chunk(4, -1)
                state = torch.addcmul(stay.sigmoid() * state, write.sigmoid(), new.tanh())
                output = show.sigmoid() * state.tanh()
                memory = torch.cat([output, state], -1)
            outputs.append(output)
        return torch.stack(outputs), memory

    def features(self, view: torch.Tensor, memory: torch.Tensor, fresh: torch.Tensor) -> tuple[torch.Tensor, ...]:
        with torch.autocast("cpu", torch.bfloat16, enabled=self.bf16):
            x = F.relu(self.norm(self.view(view)))
            outputs, memory = self.remember(self.gates(x), ~fresh[..., None], memory)
            return F.relu(self.hidden(outputs + x)).float(), memory

    def trunk(self, view: torch.Tensor, memory: torch.Tensor, fresh: torch.Tensor) -> tuple[torch.Tensor, ...]:
        hidden, memory = self.features(view, memory, fresh)
        out = self.out(hidden)
        return out[..., :ACTIONS].log_softmax(-1), out[..., ACTIONS], memory

    def act(self, levels: Levels, memory: torch.Tensor) -> tuple[torch.Tensor, ...]:
        view = self.encode(levels.cells[None], torch.from_numpy(levels.mission)[None])
        log_probs, value, memory = self.trunk(view, memory, levels.fresh[None])
        return log_probs[0], value[0], memory

    def policy(self, first: dict) -> Callable:
        missions = torch.tensor([self.missions.lookup(row) for row in first["mission"]])
        memory = torch.zeros(len(missions), self.memory_size)

        @torch.no_grad()
        def most_likely(playing: np.ndarray, images: np.ndarray) -> np.ndarray:
            view, fresh = self.encode(codes(images)[None], missions[playing][None]), torch.zeros(1, len(playing))
            # Not the compiled trunk, which would be compiled again for each size.
            log_probs, _, memory[playing] = Agent.trunk(self, view, memory[playing], fresh.bool())
            return log_probs[0].argmax(1).int().numpy()

        return most_likely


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
    args = parse_args(__doc__)
    torch.manual_seed(args.seed)
    torch.set_num_threads(args.threads)
    torch.set_flush_denormal(True)
    agent = Agent(args)
    if args.compile:
        agent.trunk = torch.compile(agent.trunk, dynamic=False)  # type: ignore[method-assign]
    optimizer = torch.optim.Adam(agent.parameters(), args.lr, eps=1e-5, fused=True)
    levels = Levels(args, args.envs, args.seed * args.envs, agent.missions)
    memory = torch.zeros(args.envs, agent.memory_size)

    def advance(frames: int) -> None:
        nonlocal memory
        optimizer.param_groups[0]["lr"] = args.lr * (1 - 0.95 * frames / args.frames)
        batch, next_memory = collect(agent, levels, memory, args)
        update(agent, optimizer, batch, memory, args)
        memory = next_memory

    train(args, advance, agent.policy)


if __name__ == "__main__":
    main()
