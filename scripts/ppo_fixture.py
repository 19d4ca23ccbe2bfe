"""Runs one whole PPO update in PyTorch, for each core, and writes what the Rust test must reproduce.

Needs `pip install torch`.

    python scripts/ppo_fixture.py > ppo/data/pytorch_update.json
"""

import json
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.func import functional_call

ENVS, STEPS, ACTIONS, WIDTH = 5, 4, 3, 6
SHAPE, PARTS, VOCABULARY, WORDS = (2, 3), (3, 2, 2), 4, 3
CELLS = SHAPE[0] * SHAPE[1]
MINIBATCHES = [[3, 0], [1, 4, 2], [2, 3], [4, 0, 1]]
RATE, DISCOUNT, LAMBDA, CLIP, ENTROPY, VALUE, MAX_NORM, FLOOR = 0.01, 0.9, 0.8, 0.2, 0.05, 0.5, 0.5, 0.1
FIRST_OBJECT, OBJECT_GAIN = 8, 3
# Halfway through a run, half of a boost of 0.2 is left.
ENTROPY_BOOST, LUCK = 0.1, 0.3
RATE_SCALES: list[tuple[str | tuple[str, ...], float]] = [
    (("network.encoder.symbols.", "network.encoder.extra_inputs."), 1.5),
    ("actor_critic.", 0.5),
    ("aux.", 2.0),
    ("", 1.0),
]
# Each head's outputs and coefficient.
HEADS = {"flag": (1, 0.5), "kind": (4, 1.0), "share": (1, 2.0), "place": (2, 0.3)}
GATES = {"mingru": 3, "gru": 3, "lstm": 4, "none": 0}

Tensors = dict[str, Tensor]


def rounded(values: Tensor) -> Tensor:
    """Few digits keep the file small."""
    return values.double().round(decimals=2)


def initial_weights(core: str) -> Tensors:
    shapes = {
        "network.encoder.symbols.parts": (sum(PARTS), 32),
        "network.encoder.symbols.mission.words": (VOCABULARY, 64),
        "network.encoder.symbols.mission.positions": (WORDS, 64),
        "network.encoder.norm.scale": (1, WIDTH),
        "network.encoder.norm.shift": (1, WIDTH),
    }
    layers = {
        "network.encoder.symbols.cell": (32, 8),
        "network.encoder.linear": (CELLS * 8, WIDTH),
        "network.hidden": (WIDTH, WIDTH),
        "actor_critic": (WIDTH, ACTIONS + 1),
    } | {f"aux.{name}.linear": (WIDTH, outputs) for name, (outputs, _) in HEADS.items()}
    if core != "none":
        shapes["network.encoder.extra_inputs.embedding"] = (ACTIONS + 1, WIDTH)
        layers["network.core.gates"] = (WIDTH, GATES[core] * WIDTH)
    if core in ("gru", "lstm"):
        shapes["network.core.recurrent"] = (WIDTH, GATES[core] * WIDTH)
    for name, (inputs, outputs) in layers.items():
        shapes |= {f"{name}.weight": (inputs, outputs), f"{name}.bias": (1, outputs)}
    return {name: rounded(0.5 * torch.randn(shape)).requires_grad_() for name, shape in shapes.items()}


def linear(weights: Tensors, name: str, x: Tensor) -> Tensor:
    return x @ weights[f"{name}.weight"] + weights[f"{name}.bias"][0]


def encode(weights: Tensors, cells: Tensor, words: Tensor, last_actions: Tensor) -> Tensor:
    own = {name.removeprefix("network.encoder."): value for name, value in weights.items()}
    placed = own["symbols.mission.words"][words] * own["symbols.mission.positions"] * (words > 0)[..., None]
    scale, shift = placed.sum(-2, keepdim=True).chunk(2, -1)
    first, second, third = torch.unravel_index(cells, PARTS)
    parts = own["symbols.parts"][torch.stack([first, PARTS[0] + second, PARTS[0] + PARTS[1] + third])].sum(0)
    gain = torch.where(cells >= FIRST_OBJECT, OBJECT_GAIN, 1)[..., None]
    view = linear(own, "symbols.cell", gain * F.relu(parts * (1 + scale) + shift)).flatten(-2)
    sums = linear(own, "linear", view)
    if "extra_inputs.embedding" in own:
        sums = sums + own["extra_inputs.embedding"][last_actions]
    return F.relu(F.layer_norm(sums, [WIDTH], own["norm.scale"][0], own["norm.shift"][0]))


def recur(weights: Tensors, core: str, x: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
    """One step's output and memory. The GRU and the LSTM are PyTorch's own."""
    if core == "mingru":
        candidate, update, gate = linear(weights, "network.core.gates", x).chunk(3, -1)
        memory = torch.lerp(memory, candidate, update.sigmoid())
        return memory * gate.sigmoid(), memory
    bias = weights["network.core.gates.bias"][0]
    parameters = {
        "weight_ih": weights["network.core.gates.weight"].T,
        "weight_hh": weights["network.core.recurrent"].T,
        "bias_ih": bias,
        "bias_hh": torch.zeros_like(bias),
    }
    if core == "gru":
        memory = functional_call(torch.nn.GRUCell(WIDTH, WIDTH), parameters, (x, memory))
        return memory, memory
    output, state = functional_call(torch.nn.LSTMCell(WIDTH, WIDTH), parameters, (x, memory.chunk(2, -1)))
    return output, torch.cat([output, state], -1)


def features(weights: Tensors, core: str, batch: Tensors) -> Tensor:
    x, memory, outputs = encode(weights, batch["cells"], batch["words"], batch["last_actions"]), batch["memory"], []
    if core != "none":
        for step in range(STEPS):
            output, memory = recur(weights, core, x[:, step], memory * (batch["last_actions"][:, step, None] > 0))
            outputs.append(output)
        x = x + torch.stack(outputs, 1)
    return F.relu(linear(weights, "network.hidden", x))


def random_rollout(weights: Tensors, core: str) -> Tensors:
    frames = (ENVS, STEPS)
    ends, actions = torch.rand(frames) < 0.25, torch.randint(ACTIONS, frames)
    words = torch.randint(1, VOCABULARY, (*frames, WORDS))
    words[..., -1] *= torch.rand(frames) < 0.5
    batch = {
        "cells": torch.randint(PARTS[0] * PARTS[1] * PARTS[2], (*frames, CELLS)),
        "words": words,
        "ends": ends,
        # 0 starts an episode.
        "last_actions": torch.cat([torch.randint(ACTIONS + 1, (ENVS, 1)), ((actions + 1) * ~ends)[:, :-1]], 1),
        "memory": rounded(torch.randn(ENVS, WIDTH * {"lstm": 2, "none": 0}.get(core, 1))),
        "actions": actions,
        "rewards": rounded(torch.randn(frames)),
        "values": rounded(torch.randn(frames)),
        "last_values": rounded(torch.randn(ENVS)),
        "flag": torch.randint(2, (*frames, 1)).double(),
        "kind": torch.randint(4, (*frames, 1)).double(),
        "share": rounded(torch.rand(*frames, 1)),
        "place": rounded(torch.randn(*frames, 2) * torch.tensor([30.0, 0.5]) + 100),
    } | {f"{name}_present": torch.rand(frames) < 0.8 for name in HEADS}
    logits = linear(weights, "actor_critic", features(weights, core, batch))[..., :ACTIONS].detach()
    # The noise puts ratios on both sides of the clip.
    taken = logits.log_softmax(-1).gather(-1, batch["actions"][..., None])[..., 0]
    return batch | {"log_probabilities": rounded(taken + 0.3 * torch.randn(frames))}


def advantages(batch: Tensors) -> Tensor:
    """The definition: a discounted sum of errors, up to the end of the episode."""
    following = torch.cat([batch["values"][:, 1:], batch["last_values"][:, None]], 1)
    errors = batch["rewards"] + DISCOUNT * following * ~batch["ends"] - batch["values"]
    total = torch.zeros_like(errors)
    for step in range(STEPS):
        for later in range(step, STEPS):
            same_episode = ~batch["ends"][:, step:later].any(1)
            total[:, step] += (DISCOUNT * LAMBDA) ** (later - step) * errors[:, later] * same_episode
    return total


def head_loss(name: str, outputs: Tensor, labels: Tensor) -> Tensor:
    if name == "flag":
        return F.binary_cross_entropy_with_logits(outputs, labels)
    if name == "kind":
        return F.cross_entropy(outputs, labels[:, 0].long())
    return F.mse_loss(outputs.sigmoid() if name == "share" else outputs, labels)


def update(weights: Tensors, core: str, rollout: Tensors) -> dict[str, float]:
    advantage, places = advantages(rollout), rollout["place"][rollout["place_present"]]
    rollout = rollout | {
        "targets": advantage + rollout["values"],
        "advantages": (advantage - advantage.mean()) / (advantage.std(correction=0) + FLOOR),
        "place": (rollout["place"] - places.mean(0)) / places.std(0, correction=0),
    }
    scales = {name: next(scale for start, scale in RATE_SCALES if name.startswith(start)) for name in weights}
    optimizer = torch.optim.Adam([{"params": weights[name], "lr": RATE * scales[name]} for name in weights], eps=1e-5)
    entropy = ENTROPY + ENTROPY_BOOST * advantage.var(correction=0) / (advantage.var(correction=0) + LUCK**2)
    seen: dict[str, list[Tensor]] = {}
    for envs in MINIBATCHES:
        batch = {name: values[envs] for name, values in rollout.items()}
        hidden = features(weights, core, batch)
        outputs = linear(weights, "actor_critic", hidden)
        policy = torch.distributions.Categorical(logits=outputs[..., :ACTIONS])
        ratio = (policy.log_prob(batch["actions"]) - batch["log_probabilities"]).exp()
        gain = torch.min(ratio * batch["advantages"], ratio.clamp(1 - CLIP, 1 + CLIP) * batch["advantages"])
        error = (outputs[..., ACTIONS] - batch["targets"]) ** 2
        loss = (-gain + VALUE * error - entropy * policy.entropy()).mean()
        for name, (_, coefficient) in HEADS.items():
            present = batch[f"{name}_present"]
            predictions = linear(weights, f"aux.{name}.linear", hidden)
            loss = loss + coefficient * head_loss(name, predictions[present], batch[name][present])
        optimizer.zero_grad()
        loss.backward()
        figures = {
            "policy_loss": -gain,
            "value_loss": error,
            "entropy": policy.entropy(),
            "approx_kl": ratio - 1 - ratio.log(),
            "clip_fraction": ((ratio - 1).abs() > CLIP).double(),
            "grad_norm": torch.nn.utils.clip_grad_norm_(weights.values(), MAX_NORM),
        }
        optimizer.step()
        for name, values in figures.items():
            seen.setdefault(f"ppo/{name}", []).append(values.detach().flatten())
    return {tag: torch.cat(values).mean().item() for tag, values in seen.items()}


def flat(tensors: Tensors) -> dict[str, list[float]]:
    return {name: values.detach().double().round(decimals=6).flatten().tolist() for name, values in tensors.items()}


def case(core: str) -> dict[str, Any]:
    weights = initial_weights(core)
    rollout, before = random_rollout(weights, core), flat(weights)
    metrics = update(weights, core, rollout)
    return {
        "core": core,
        "rollout": flat(rollout),
        "minibatches": MINIBATCHES,
        "before": before,
        "after": flat(weights),
        "metrics": metrics,
    }


if __name__ == "__main__":
    torch.manual_seed(0)
    print("[\n" + ",\n".join(json.dumps(case(core), separators=(",", ":")) for core in GATES) + "\n]")
