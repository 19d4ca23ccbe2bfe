"""Trains five seeds of each arm with default settings, and scores each policy on 10,000 unseen episodes.

python benches/learning.py [WORD ...]    # only the arms whose names hold one of the words
"""

import json
import sys
import tempfile
from pathlib import Path

from command import auxrl, build

SEEDS = range(1, 6)
ARMS = {
    "GoToLocal": "--env BabyAI-GoToLocal-v0 --target-success 0.99",
    "PutNextLocal, three heads": "--env BabyAI-PutNextLocal-v0 --aux expert_action,steps_to_go,target_cell "
    "--target-success 0.99",
    "PutNextLocal, no heads": "--env BabyAI-PutNextLocal-v0 --target-success 0.99",
    "DoorKey-8x8": "--env MiniGrid-DoorKey-8x8-v0 --target-success 0.99",
    "MemoryS7": "--env MiniGrid-MemoryS7-v0 --target-success 0.95",
}


def result(flags: str, seed: int) -> str:
    with tempfile.TemporaryDirectory() as out:
        auxrl("train", *flags.split(), "--seed", str(seed), "--out", out)
        summary, score = json.loads(Path(out, "summary.json").read_text()), json.loads(auxrl("eval", out, "--json"))
    reached = "" if summary["confirmed_success"] is not None else "not by "
    return f"{reached}{summary['frames'] / 1e6:.1f}M, {summary['seconds']:.0f} s, {score['success']:.1%}"


if __name__ == "__main__":
    build()
    print("| Arm | " + " | ".join(f"Seed {seed}" for seed in SEEDS) + " |\n|---" + "|---" * len(SEEDS) + "|")
    for name, flags in ARMS.items():
        if any(word in name for word in sys.argv[1:] or [""]):
            print(f"| {name} | " + " | ".join(result(flags, seed) for seed in SEEDS) + " |", flush=True)
