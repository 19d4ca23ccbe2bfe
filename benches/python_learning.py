"""Trains five seeds on Python environments with default settings, and scores each policy on unseen episodes.

pip install . -r benches/requirements.txt
python benches/python_learning.py [WORD ...]    # only the environments whose ids hold one of the words
"""

import contextlib
import sys
import tempfile

import auxrl
from command import table

SEEDS = range(1, 6)
# What each is scored by, how that is written, and on how many episodes.
ENVIRONMENTS = {
    "CartPole-v1": ("return", ".1f", 100),
    "Pendulum-v1": ("return", ".1f", 200),
    "minigrid:BabyAI-GoToLocal-v0": ("success", ".1%", 2000),
}


def result(name: str, seed: int) -> str:
    figure, form, episodes = ENVIRONMENTS[name]
    with tempfile.TemporaryDirectory() as out, contextlib.redirect_stdout(sys.stderr):
        run = auxrl.train(f"gym:{name}", seed=seed, out=out)
        return f"{auxrl.evaluate(run, episodes=episodes)[figure]:{form}}, {run.summary['seconds']:.0f} s"


if __name__ == "__main__":
    names = [name for name in ENVIRONMENTS if any(word in name for word in sys.argv[1:] or [""])]
    rows = ([name, *(result(name, seed) for seed in SEEDS)] for name in names)
    table(["Environment", *(f"Seed {seed}" for seed in SEEDS)], rows)
