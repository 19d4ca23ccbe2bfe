"""Imitation in PyTorch on a file from `auxrl demos`, with the PPO peer's network and three heads.

It is a speed baseline, which packs episodes into sequences as auxrl does. Prints one JSON line.
"""

import argparse
import heapq
import json
import time

import numpy as np
import torch
import torch.nn.functional as F
from common import ACTIONS
from envpool_torch_ppo import MAX_WORDS, Agent

HEADS = ["expert_action", "steps_to_go", "target_cell"]


def pack(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """The frame of each step of each sequence, or -1."""
    count = max(int(lengths.sum() // lengths.max()), 1)
    emptiest, frames = [(0, sequence) for sequence in range(count)], np.full((2 * lengths.max() + 16, count), -1)
    for length, start in sorted(zip(lengths.tolist(), starts.tolist()), reverse=True):
        filled, sequence = emptiest[0]
        heapq.heapreplace(emptiest, (filled + length, sequence))
        frames[filled : filled + length, sequence] = range(start, start + length)
    return frames[: max(emptiest)[0]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--demos", required=True)
    for name, value in dict(core="mingru", threads=2, batch=64, batches=300, width=128, cell_width=8).items():
        parser.add_argument("--" + name.replace("_", "-"), type=type(value), default=value)
    parser.add_argument("--bf16", action="store_true", help="round the large products' factors to bfloat16")
    args = parser.parse_args()
    torch.manual_seed(1)
    torch.set_num_threads(args.threads)
    torch.set_flush_denormal(True)
    file, agent = np.load(args.demos), Agent(args)
    kinds, lengths = json.loads(file["auxrl"].item())["labels"], file["lengths"]
    sizes = [ACTIONS, 1] + [int(kinds[head]["kind"].removeprefix("multiclass")) for head in HEADS]
    agent.out = torch.nn.Linear(args.width, sum(sizes))
    agent.missions.tokens = torch.from_numpy(file["missions"][:, :MAX_WORDS]).long()
    cells, missions = torch.from_numpy(file["cells"]).flatten(1), torch.from_numpy(file["mission_rows"].astype(int))
    targets = torch.from_numpy(np.stack([file["actions"]] + [file[f"labels/{head}"] for head in HEADS], 1)).long()
    ends = lengths.cumsum()
    steps_left = np.repeat(ends, lengths) - np.arange(ends[-1]) - 1
    returns = torch.from_numpy(np.repeat(file["rewards"][ends - 1], lengths) * 0.97**steps_left).float()
    is_first = torch.from_numpy(steps_left == np.repeat(lengths - 1, lengths))
    optimizer, rates = torch.optim.Adam(agent.parameters(), 3e-3, eps=1e-6, fused=True), []
    for episodes in np.resize(np.random.default_rng(1).permutation(len(lengths)), (args.batches, args.batch)):
        started = time.perf_counter()
        frames = torch.from_numpy(pack(ends[episodes] - lengths[episodes], lengths[episodes]))
        view, memory = agent.encode(cells[frames], missions[frames]), torch.zeros(frames.shape[1], agent.memory_size)
        outputs, rows = agent.out(agent.features(view, memory, is_first[frames])[0])[frames >= 0], frames[frames >= 0]
        policy, values, *heads = outputs.split(sizes, 1)
        loss = F.mse_loss(values[:, 0], returns[rows])
        for logits, labels in zip([policy, *heads], targets[rows].unbind(1)):
            loss = loss + F.cross_entropy(logits, labels, ignore_index=-1)
        optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(agent.parameters(), 1.0, foreach=True)
        optimizer.step()
        rates.append(len(rows) / (time.perf_counter() - started))
    accuracy = (policy.argmax(1) == targets[rows, 0]).float().mean().item()
    print(json.dumps(dict(fps=round(float(np.median(rates))), accuracy=accuracy)))


if __name__ == "__main__":
    main()
