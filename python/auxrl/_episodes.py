"""Plays a few fixed steps of an environment, to see what it is like and whether it repeats itself."""

import copy
import random
import time
import zlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from gymnasium import spaces

from auxrl import _generators
from auxrl._native import Error

# The first episode gets most of the steps, and each of the others at least one.
EPISODES, STEPS = 8, 24


@dataclass
class Played:
    observations: list[Any] = field(default_factory=list)
    # Checksums. The first also covers where episodes end.
    observed: int = 0
    rewarded: int = 0
    # For each step, its seconds on the clock and on the processor.
    timings: list[tuple[float, float]] = field(default_factory=list)
    # The global random generators that were used.
    generators: set[str] = field(default_factory=set)

    @property
    def digest(self) -> str:
        return f"{self.observed:08x}{self.rewarded:08x}"

    def see(self, observation: Any) -> None:
        self.observations.append(copy.deepcopy(observation))
        self.observed = zlib.crc32(_bytes_of(observation), self.observed)


class FirstOf:
    """The first of a vector environment's environments. All get its actions."""

    def __init__(self, env: Any) -> None:
        self.env = env
        self.action_space = env.single_action_space

    def reset(self, *, seed: int) -> tuple[Any, None]:
        return _first(self.env.reset(seed=seed)[0], self.env.single_observation_space), None

    def step(self, action: Any) -> tuple[Any, ...]:
        observations, *outcomes, _ = _checked_step(self.env, np.stack([action] * self.env.num_envs))
        return _first(observations, self.env.single_observation_space), *(each[0] for each in outcomes), None


def play(env: Any, steps: int = STEPS, after_reset: Callable[[int], None] = lambda seed: None) -> Played:
    """The caller preserves the global random generators."""
    played = Played()
    # Unlike a space's `sample`, this gives the same actions in every version of every library.
    draw = random.Random(0).random
    _generators.seed_all(0)
    for seed in range(EPISODES):
        returned = env.reset(seed=seed)
        if not isinstance(returned, tuple | list) or len(returned) != 2:
            raise Error("`reset` must return (observation, info)")
        played.see(returned[0])
        after_reset(seed)
        while len(played.timings) <= steps - EPISODES + seed:
            action = action_in(env.action_space, draw)
            started = time.perf_counter()
            worked = time.process_time()
            observation, reward, terminated, truncated, _ = _checked_step(env, action)
            played.timings.append((time.perf_counter() - started, time.process_time() - worked))
            played.rewarded = zlib.crc32(_bytes_of(reward), played.rewarded)
            played.observed = zlib.crc32(bytes([bool(terminated), bool(truncated)]), played.observed)
            # A vector environment may already show the next episode.
            if terminated or truncated:
                break
            played.see(observation)
    played.generators = _generators.used_since(0)
    return played


def infos_of(env: Any, steps: int) -> Iterator[Any]:
    """Each `info` of random play, in a single or a vector environment."""
    is_vector = hasattr(env, "single_action_space")
    draw = random.Random(0).random
    has_ended = True
    for seed in range(steps):
        if has_ended:
            has_ended = False
            yield env.reset(seed=seed)[1]
            continue
        action = action_in(env.single_action_space if is_vector else env.action_space, draw)
        *_, terminated, truncated, info = _checked_step(env, np.stack([action] * env.num_envs) if is_vector else action)
        has_ended = bool(np.any(terminated) or np.any(truncated))
        yield info


def _checked_step(env: Any, action: Any) -> Any:
    returned = env.step(action)
    if not isinstance(returned, tuple | list) or len(returned) != 5:
        raise Error("`step` must return (observation, reward, terminated, truncated, info)")
    return returned


def action_in(space: Any, draw: Callable[[], float]) -> Any:
    if isinstance(space, spaces.Discrete):
        return int(space.start) + int(draw() * space.n)
    shares = np.reshape([draw() for _ in range(int(np.prod(space.shape)))], space.shape)
    if isinstance(space, spaces.MultiDiscrete):
        return space.start + (shares * space.nvec).astype(space.dtype)
    centre = np.clip(0.0, space.low, space.high).astype(float)
    low = np.maximum(space.low, centre - 1)
    high = np.minimum(space.high, centre + 1)
    return np.asarray(np.clip(low + shares * (high - low), space.low, space.high), space.dtype)


def _first(batch: Any, space: spaces.Space) -> Any:
    if isinstance(space, spaces.Dict):
        return {key: _first(batch[key], part) for key, part in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(_first(batch[index], part) for index, part in enumerate(space))
    return batch[0]


def _bytes_of(value: Any) -> bytes:
    """Floats keep 16 bits of their mantissas, since machines' mathematical libraries differ in the last ones."""
    if isinstance(value, Mapping):
        return b"".join(_bytes_of(value[key]) for key in sorted(value, key=str))
    if isinstance(value, tuple | list):
        return b"".join(map(_bytes_of, value))
    if isinstance(value, str):
        return value.encode(errors="replace")
    try:
        mantissas, exponents = np.frexp(np.asarray(value, float))
    except (TypeError, ValueError, RuntimeError):
        # Training names what is wrong with it.
        return b""
    # Adding 0 makes one zero of the two.
    return (np.ldexp(np.round(mantissas * 2**16), exponents - 16) + 0.0).tobytes()
