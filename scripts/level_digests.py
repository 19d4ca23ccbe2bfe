"""Plays episodes in Minigrid and writes a digest of each, which the Rust tests must reproduce.

Needs `pip install minigrid==3.4.0`. It reads level ids from standard input.

    auxrl envs | python scripts/level_digests.py > tests/data/level_digests.txt

Each line is a level, a seed, a CRC-32 and the actions. The CRC-32 covers every observation, reward and end,
and the labels that Minigrid's own state defines.
"""

import contextlib
import io
import random
import signal
import struct
import sys
import zlib
from collections import Counter
from collections.abc import Iterator
from typing import Any, NoReturn

import gymnasium as gym
from minigrid.utils.baby_ai_bot import BabyAIBot

# Each episode's seed, and the share of its actions that are random. The rest are the bot's, to go deep.
EPISODES = [(0, 1.0), (1, 1.0), (2, 0.5), (3, 0.5), (4, 0.15), (5, 0.15), (1_000_000_000, 0.0), (2**64 - 1, 0.15)]
MAX_STEPS = 150
DOOR, PORTABLE = 4, {5, 6, 7}


def named_objects(instruction: Any) -> Iterator[Any]:
    for part in ("instr_a", "instr_b"):
        if hasattr(instruction, part):
            yield from named_objects(getattr(instruction, part))
    for part in ("desc", "desc_move", "desc_fixed"):
        if hasattr(instruction, part):
            yield from (thing for thing in getattr(instruction, part).obj_set if thing.type != "wall")


def labels(level: Any, image: Any, visits: Counter[tuple[int, ...]]) -> list[float]:
    pose, types = (*map(int, level.agent_pos), int(level.agent_dir)), set(image[..., 0].flat)
    earlier = visits[pose]
    visits[pose] += 1
    found = [earlier > 0, earlier / max(level.step_count, 1), DOOR in types, bool(PORTABLE & types), image[3, 5, 0] - 1]
    if hasattr(level, "instrs"):
        grid, visible = level.gen_obs_grid()
        in_view = {id(grid.get(x, y)) for x, y in zip(*visible.nonzero(), strict=True)}
        found.append(any(id(thing) in in_view for thing in named_objects(level.instrs)))
    return [float(label) for label in found]


def give_up(*_: object) -> NoReturn:
    raise TimeoutError


def choose_actions(level: Any, stream: random.Random, noise: float) -> Iterator[int]:
    bot, action = BabyAIBot(level) if noise < 1 and hasattr(level, "instrs") else None, None
    for _ in range(MAX_STEPS):
        # Minigrid's bot can raise, and can loop for ever. Random actions go on from there.
        signal.setitimer(signal.ITIMER_REAL, 1)
        try:
            action = int(bot.replan(action)) if bot else None
        except Exception:
            bot = action = None
        signal.setitimer(signal.ITIMER_REAL, 0)
        if action is None or stream.random() < noise:
            action = stream.choice([2, 2, *range(level.action_space.n)])
        yield action


def digest(name: str, seed: int, noise: float) -> str:
    level: Any = gym.make(name).unwrapped
    with contextlib.redirect_stdout(io.StringIO()):
        seen, _ = level.reset(seed=seed)
    actions = choose_actions(level, random.Random(seed), noise)
    visits: Counter[tuple[int, ...]] = Counter()
    reward, terminated, truncated, checksum, taken = 0.0, False, False, 0, ""
    while True:
        numbers = [reward, terminated, truncated, seen["direction"], *labels(level, seen["image"], visits)]
        row = seen["image"].tobytes() + seen["mission"].encode() + struct.pack(f"<{len(numbers)}f", *numbers)
        checksum = zlib.crc32(row, checksum)
        if terminated or truncated or (action := next(actions, None)) is None:
            return f"{name} {seed} {checksum:08x} {taken}"
        seen, reward, terminated, truncated, _ = level.step(action)
        taken += str(action)


if __name__ == "__main__":
    signal.signal(signal.SIGALRM, give_up)
    gym.logger.min_level = gym.logger.ERROR
    for name in filter(gym.registry.__contains__, sys.stdin.read().split()):
        for seed, noise in EPISODES:
            print(digest(name, seed, noise))
