"""Trains five seeds of each arm with default settings, and scores each policy on 10,000 unseen episodes.

python benches/learning.py [WORD ...]    # only the arms whose names hold one of the words
"""

import json
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from command import CORES, auxrl, build, table

SEEDS = range(1, 6)
ARMS = {
    "GoToLocal": "--env BabyAI-GoToLocal-v0 --target-success 0.99",
    "PutNextLocal, three heads": "--env BabyAI-PutNextLocal-v0 --aux expert_action=1,steps_to_go=1,target_cell=1 "
    "--target-success 0.99",
    "PutNextLocal, no heads": "--env BabyAI-PutNextLocal-v0 --target-success 0.99",
    "DoorKey-8x8": "--env MiniGrid-DoorKey-8x8-v0 --target-success 0.99",
    "MemoryS7": "--env MiniGrid-MemoryS7-v0 --target-success 0.95",
}


def result(flags: str, seed: int) -> str:
    with tempfile.TemporaryDirectory() as out:
        auxrl("train", *flags.split(), "--seed", str(seed), "--threads", "1", "--out", out)
        summary, score = json.loads(Path(out, "summary.json").read_text()), json.loads(auxrl("eval", out, "--json"))
    reached = "" if summary["confirmed_success"] is not None else "not by "
    return f"{reached}{summary['frames'] / 1e6:.1f}M, {score['success']:.1%}"


if __name__ == "__main__":
    build()
    names = [name for name in ARMS if any(word in name for word in sys.argv[1:] or [""])]
    with ThreadPoolExecutor(CORES) as pool:
        cells = {name: [pool.submit(result, ARMS[name], seed) for seed in SEEDS] for name in names}
        rows = ([name, *(cell.result() for cell in cells[name])] for name in names)
        table(["Arm", *(f"Seed {seed}" for seed in SEEDS)], rows)
