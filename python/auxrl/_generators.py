"""The global random generators, for environments that draw from those and not from their own `np_random`."""

import contextlib
import random
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import gymnasium as gym
import numpy as np

from auxrl._labels import Functions, Labelled


@dataclass(frozen=True)
class _Generator:
    get_state: Callable[[], Any]
    set_state: Callable[[Any], object]
    seed: Callable[[int], object]
    draw: Callable[[], float]


def _loaded() -> dict[str, _Generator]:
    generators = {
        "random": _Generator(random.getstate, random.setstate, random.seed, random.random),
        "numpy": _Generator(np.random.get_state, np.random.set_state, np.random.seed, np.random.random),
    }
    if torch := sys.modules.get("torch"):
        own = torch.default_generator
        generators["torch"] = _Generator(own.get_state, own.set_state, own.manual_seed, lambda: torch.rand(()).item())
    return generators


@contextlib.contextmanager
def preserved(names: Iterable[str] | None = None) -> Iterator[None]:
    """Leaves these generators, or all, as they were."""
    generators = _loaded()
    states = {name: generators[name].get_state() for name in (generators if names is None else names)}
    try:
        yield
    finally:
        for name, state in states.items():
            generators[name].set_state(state)


def seed_all(seed: int) -> None:
    for generator in _loaded().values():
        generator.seed(seed)


def used_since(seed: int) -> set[str]:
    """Those that have been drawn from, or seeded otherwise, since `seed_all(seed)`."""
    draws = {name: generator.draw() for name, generator in _loaded().items()}
    seed_all(seed)
    return {name for name, generator in _loaded().items() if generator.draw() != draws[name]}


class _OwnStream(gym.Wrapper):
    """Makes an episode's draws follow from its seed, whichever other environments share the process."""

    def __init__(self, env: gym.Env, generators: list[_Generator]) -> None:
        super().__init__(env)
        self._generators = generators
        self._seed = 0
        self._steps = 0

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        self._seed = seed or 0
        self._steps = 0
        return self._call(self.env.reset, seed=seed)

    def step(self, action: Any) -> Any:
        self._steps += 1
        return self._call(self.env.step, action)

    def _call(self, method: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
        for generator in self._generators:
            generator.seed((self._seed + self._steps) % 2**32)
        returned = method(*arguments, **keywords)
        # The next seed is drawn, so that an environment which seeds a generator itself still decides what follows.
        self._seed = int(self._generators[0].draw() * 2**32)
        return returned


@dataclass(frozen=True)
class Factory:
    """Makes an environment from a seed, which counts only if it uses any of the global `generators`."""

    make: Callable[[], gym.Env]
    generators: tuple[str, ...]
    labels: Functions = field(default_factory=dict)

    def with_labels(self, labels: Functions) -> "Factory":
        return replace(self, labels=labels)

    def __call__(self, seed: int) -> gym.Env:
        if not self.generators:
            return self._make_labelled()
        if "torch" in self.generators:
            # A worker may not have imported it yet.
            __import__("torch")
        generators = [_loaded()[name] for name in self.generators]
        for generator in generators:
            generator.seed(seed)
        return _OwnStream(self._make_labelled(), generators)

    def _make_labelled(self) -> gym.Env:
        return Labelled(self.make(), self.labels) if self.labels else self.make()
