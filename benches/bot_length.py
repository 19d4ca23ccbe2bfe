"""The mean length of the bot's episodes beside that of Minigrid's bot, on the BabyAI episodes that both solve.

pip install -r benches/requirements.txt
python benches/bot_length.py [SEEDS]
"""

import contextlib
import io
import json
import signal
import sys
from statistics import mean
from typing import Any

import gymnasium as gym
from command import auxrl, build
from minigrid.utils.baby_ai_bot import BabyAIBot


def ours(name: str, seed: int) -> int | None:
    lines = auxrl("trace", "--env", name, "--seed", str(seed), "--actions", "bot").splitlines()
    return len(lines) - 1 if json.loads(lines[-1])["reward"] > 0 else None


def theirs(level: Any, seed: int) -> int | None:
    with contextlib.redirect_stdout(io.StringIO()):
        level.reset(seed=seed)
    # Its planner can raise, and can loop for ever. The alarm raises KeyboardInterrupt.
    signal.alarm(3)
    with contextlib.suppress(Exception, KeyboardInterrupt):
        bot, reward, ended = BabyAIBot(level), 0, [False]
        while not any(ended):
            _, reward, *ended, _ = level.step(bot.replan())
        signal.alarm(0)
        return level.step_count if reward > 0 else None
    signal.alarm(0)
    return None


def main() -> None:
    build()
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    gym.logger.min_level = gym.logger.ERROR
    seeds, means = range(int(sys.argv[1]) if sys.argv[1:] else 50), []
    print("| Level | auxrl solves | Minigrid solves | auxrl's steps | Minigrid's steps |\n|---|--:|--:|--:|--:|")
    for name in (name for name in auxrl("envs").split() if name.startswith("BabyAI-") and name in gym.registry):
        level = gym.make(name).unwrapped
        lengths = [(ours(name, seed), theirs(level, seed)) for seed in seeds]
        solved = [sum(length is not None for length in side) for side in zip(*lengths)]
        both = [mean(side) for side in zip(*((one, other) for one, other in lengths if one and other))]
        means += [both] if both else []
        steps = " | ".join(f"{length:.1f}" for length in both) or "- | -"
        print(f"| {name} | {solved[0]} | {solved[1]} | {steps} |", flush=True)
    print(f"\nMean over levels: {mean(row[0] for row in means):.1f} steps against {mean(row[1] for row in means):.1f}")
    print(f"Longer on {sum(one > other for one, other in means)} of {len(means)} levels")


if __name__ == "__main__":
    main()
