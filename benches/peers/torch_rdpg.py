"""RDPG in PyTorch on Gymnasium's pendulum without its velocity, with the networks and defaults of `--algo rdpg`.

It is a speed baseline, and `scripts/rdpg_fixture.py` takes its step as an oracle. Prints one JSON line.
Weights have auxrl's names, and batches have time first.
"""

import argparse
import json
import time
from collections.abc import Callable
from typing import NamedTuple

import gymnasium as gym
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

Weights = dict[str, Tensor]


class Batch(NamedTuple):
    observations: Tensor
    actions: Tensor
    rewards: Tensor
    # These are 0 or 1: whether the memory is kept, whether the task goes on, and whether the frame is learnt from.
    keeps: Tensor
    goes_on: Tensor
    learnt: Tensor
    labels: Tensor


def new_weights(inputs: int, actions: int, labels: int, width: int) -> Weights:
    layers = {"actor_critic": (width, actions + 1), "aux.velocity.linear": (width, labels)}
    layers |= {"critic.action": (actions, width), "critic.value": (width, 1)}
    weights = {}
    for net, gates in ("network", 3), ("critic", 4):
        layers |= {f"{net}.encoder.linear": (inputs, width), f"{net}.hidden": (width, width)}
        layers[f"{net}.core.gates"] = (width, gates * width)
        weights[f"{net}.core.recurrent"] = torch.nn.init.orthogonal_(torch.empty(width, gates * width))
        weights[f"{net}.encoder.norm.scale"], weights[f"{net}.encoder.norm.shift"] = (
            torch.ones(width),
            torch.zeros(width),
        )
    for name, shape in layers.items():
        gain = 0.01 if name in ["actor_critic", "critic.value"] else 1.2
        weights[f"{name}.weight"] = torch.nn.init.orthogonal_(torch.empty(shape), gain)
        weights[f"{name}.bias"] = torch.randn(shape[1]) * 0.1 * gain
    return {name: weight.requires_grad_() for name, weight in weights.items()}


def linear(weights: Weights, name: str, x: Tensor) -> Tensor:
    return F.linear(x, weights[f"{name}.weight"].T, weights[f"{name}.bias"])


def encode(weights: Weights, net: str, observations: Tensor, more: Tensor | float = 0.0) -> tuple[Tensor, Tensor]:
    """The encoding, and its share of the gates."""
    x = linear(weights, f"{net}.encoder.linear", observations) + more
    x = F.layer_norm(x, x.shape[-1:], weights[f"{net}.encoder.norm.scale"], weights[f"{net}.encoder.norm.shift"]).relu()
    return x, linear(weights, f"{net}.core.gates", x)


def actor(weights: Weights, observations: Tensor, keeps: Tensor, memory: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The actions, the features and the last memory."""
    (x, gates), outputs = encode(weights, "network", observations), []
    for own, keep in zip(gates.unbind(), keeps.unbind()):
        memory = memory * keep
        (reset, stay, new), past = own.chunk(3, -1), (memory @ weights["network.core.recurrent"]).chunk(3, -1)
        new = torch.addcmul(new, (reset + past[0]).sigmoid(), past[2]).tanh()
        memory = torch.lerp(new.float(), memory, (stay + past[1]).sigmoid().float())
        outputs.append(memory)
    features = linear(weights, "network.hidden", torch.stack(outputs) + x).relu()
    return linear(weights, "actor_critic", features)[..., :-1].tanh(), features, memory


def lstm(weights: Weights, gates: Tensor, output: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
    write, stay, new, show = (gates + output @ weights["critic.core.recurrent"]).chunk(4, -1)
    state = torch.addcmul(stay.sigmoid() * state, write.sigmoid(), new.tanh())
    return show.sigmoid() * state.tanh(), state


def judge(weights: Weights, thoughts: Tensor) -> Tensor:
    return linear(weights, "critic.value", linear(weights, "critic.hidden", thoughts).relu())


def follow(weights: Weights, batch: Batch) -> tuple[Tensor, list[Tensor]]:
    """What the critic makes of each replayed step, and its two memories before each."""
    x, gates = encode(weights, "critic", batch.observations, linear(weights, "critic.action", batch.actions))
    output, state, outputs, befores = torch.zeros_like(x[0]), torch.zeros_like(x[0]), [], []
    for own, keep in zip(gates.unbind(), batch.keeps.unbind()):
        befores.append((output * keep, state * keep))
        output, state = lstm(weights, own, *befores[-1])
        outputs.append(output)
    return torch.stack(outputs) + x, [torch.stack(part).detach() for part in zip(*befores)]


def instead(weights: Weights, history: list[Tensor], observations: Tensor, actions: Tensor) -> Tensor:
    x, gates = encode(weights, "critic", observations, linear(weights, "critic.action", actions))
    return judge(weights, lstm(weights, gates, *history)[0] + x)


def losses(weights: Weights, targets: Weights, batch: Batch, discount: float) -> tuple[Tensor, Tensor, Tensor]:
    """Those of the critic, the actor and the head."""
    blank = torch.zeros(batch.keeps.shape[1], len(weights["network.hidden.bias"]))
    with torch.no_grad():
        actions = actor(targets, batch.observations, batch.keeps, blank)[0]
        ahead = instead(targets, follow(targets, batch)[1], batch.observations, actions).roll(-1, 0)
    (thoughts, history), shares = follow(weights, batch), batch.learnt / batch.learnt.sum()
    errors = judge(weights, thoughts) - batch.rewards - discount * batch.goes_on * ahead
    actions, features, _ = actor(weights, batch.observations, batch.keeps, blank)
    values = instead({name: weight.detach() for name, weight in weights.items()}, history, batch.observations, actions)
    misses = (linear(weights, "aux.velocity.linear", features) - batch.labels).square().mean(-1, keepdim=True)
    return (shares * errors.square()).sum(), -(shares * values).sum(), (shares * misses).sum()


class Learner:
    def __init__(self, weights: Weights, args: argparse.Namespace):
        self.weights, self.args = weights, args
        self.targets = {name: weight.detach().clone() for name, weight in weights.items()}
        self.losses: Callable = torch.compile(losses, dynamic=False) if args.compile else losses
        self.critic = [weight for name, weight in weights.items() if name.startswith("critic.")]
        self.actor = [weight for name, weight in weights.items() if not name.startswith("critic.")]
        groups = [dict(params=self.critic, lr=args.lr), dict(params=self.actor, lr=args.lr * args.actor_lr_scale)]
        self.optimizer = torch.optim.Adam(groups, eps=args.adam_epsilon, fused=True)

    def step(self, batch: Batch) -> tuple[Tensor, Tensor, Tensor]:
        with torch.autocast("cpu", torch.bfloat16, enabled=self.args.bf16):
            parts = self.losses(self.weights, self.targets, batch, self.args.discount)
        loss = parts[0] + parts[1] + self.args.head * parts[2]
        if self.args.l2:
            loss = loss + self.args.l2 / 2 * sum(weight.square().sum() for weight in self.critic if weight.dim() == 2)
        self.optimizer.zero_grad()
        loss.backward()
        for network in self.critic, self.actor:
            torch.nn.utils.clip_grad_norm_(network, self.args.max_grad_norm, foreach=True)
        self.optimizer.step()
        with torch.no_grad():
            torch._foreach_lerp_(list(self.targets.values()), list(self.weights.values()), self.args.tau)
        return parts


def parse_args(arguments: list[str] | None = None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    defaults = dict(
        seed=1, threads=2, frames=6000, envs=4, steps=16, burn_in=2, minibatches=8, batch=16, width=64, noise=0.2,
        lr=2e-3, actor_lr_scale=0.5, adam_epsilon=1e-8, max_grad_norm=10.0, tau=0.02, l2=0.0, discount=0.98, head=1.0,
    )  # fmt: skip
    for name, value in defaults.items():
        parser.add_argument("--" + name.replace("_", "-"), type=type(value), default=value)
    parser.add_argument("--compile", action="store_true", help="torch.compile the losses")
    parser.add_argument("--bf16", action="store_true", help="round the products' factors to bfloat16")
    return parser.parse_args(arguments)


def main() -> None:
    args = parse_args()
    torch.manual_seed(args.seed)
    torch.set_num_threads(args.threads)
    torch.set_flush_denormal(True)
    envs, learner = gym.make_vec("Pendulum-v1", args.envs, "sync"), Learner(new_weights(2, 1, 1, args.width), args)
    state, memory = envs.reset(seed=args.seed)[0], torch.zeros(args.envs, args.width)
    # After an episode's end, Gymnasium shows its last observation for a step, which is then not learnt from.
    ended, keeps, rows, durations = np.zeros(args.envs, bool), torch.zeros(args.envs, 1), 0, []
    replay = torch.zeros(args.frames // args.envs + args.steps, args.envs, 8)
    while rows * args.envs < args.frames:
        started = time.perf_counter()
        for _ in range(args.steps):
            seen, velocity = torch.from_numpy(state).split([2, 1], 1)
            with torch.no_grad():
                actions, _, memory = actor(learner.weights, seen[None], keeps[None], memory)
            actions = (actions[0] + args.noise * torch.randn(args.envs, 1)).clamp(-1, 1)
            acted = torch.from_numpy(~ended).float()[:, None]
            state, rewards, _, ended, _ = envs.step(2 * actions.numpy())
            rewards = torch.from_numpy(rewards / 100).float()[:, None]
            replay[rows] = torch.cat([seen, actions, rewards, keeps, torch.ones_like(acted), acted, velocity / 4], 1)
            keeps, rows = acted, rows + 1
        for _ in range(args.minibatches):
            times = torch.randint(rows - args.steps + 1, (args.batch,)) + torch.arange(args.steps)[:, None]
            batch = Batch(*replay[times, torch.randint(args.envs, (args.batch,))].split([2, 1, 1, 1, 1, 1, 1], 2))
            batch.learnt[: args.burn_in] = batch.learnt[-1] = 0
            learner.step(batch)
        durations.append(time.perf_counter() - started)
    # The median leaves compilation out, which favours this baseline.
    print(json.dumps(dict(fps=round(args.envs * args.steps / float(np.median(durations))))))


if __name__ == "__main__":
    main()
