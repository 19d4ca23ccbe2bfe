"""Labels as people have them: as functions of the environment, and declared by Gymnasium's spaces."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, TypeAlias

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from auxrl._native import Error

Functions: TypeAlias = Mapping[str, Callable[[Any], Any]]
Declared: TypeAlias = Mapping[str, spaces.Space | str]
Heads: TypeAlias = str | Declared | Iterable[str | Declared]


class Labelled(gym.Wrapper):
    """Adds the results of label functions to `info`."""

    def __init__(self, env: gym.Env, functions: Functions) -> None:
        super().__init__(env)
        self._functions = functions

    def reset(self, **keywords: Any) -> Any:
        observation, info = self.env.reset(**keywords)
        return observation, self._extended(info)

    def step(self, action: Any) -> Any:
        *outcome, info = self.env.step(action)
        return *outcome, self._extended(info)

    def _extended(self, info: Mapping[str, Any]) -> dict[str, Any]:
        return {**info, **{name: function(self.env) for name, function in self._functions.items()}}


def checked(functions: Functions | None) -> Functions:
    if functions is None:
        return {}
    if not isinstance(functions, Mapping) or not all(map(callable, functions.values())):
        raise Error(
            "`labels` takes a function of the environment for each name, such as {'x': lambda env: env.unwrapped.x}"
        )
    return dict(functions)


def keys_of(names: Iterable[str]) -> set[str]:
    """The keys of `info` under which these labels may lie."""
    return {key for name in names for key in [name, name.split(".")[0]]}


def as_text(heads: Heads) -> str:
    """In the notation of heads, with commas between them."""
    if isinstance(heads, str):
        return heads
    if isinstance(heads, Mapping):
        return ",".join(head for key, declaration in heads.items() for head in _declared(key, declaration))
    if isinstance(heads, set | frozenset) or not isinstance(heads, Iterable):
        raise Error(f"cannot read the heads {heads!r}; give a list such as ['a:binary=0.5'], or a space for each name")
    return ",".join(map(as_text, heads))


def _declared(key: str, declaration: spaces.Space | str) -> Iterator[str]:
    """Any marks and weight after the name in `key` go to each of its heads."""
    name = re.split("[@=]", key)[0]
    marks = key[len(name) :]
    if isinstance(declaration, str):
        yield f"{name}:{declaration}{marks}"
    elif isinstance(declaration, spaces.Space):
        yield from (f"{path}:{kind}{marks}" for path, kind in _kinds(name.strip(), declaration))
    else:
        raise Error(
            f"`{key}` is declared as {declaration!r}; give a Gymnasium space, or a list such as ['{name}:binary=0.5']"
        )


def _kinds(path: str, space: spaces.Space) -> Iterator[tuple[str, str]]:
    """The dotted key and the kind of each part. A tuple of equal parts is one array."""
    if (
        isinstance(space, spaces.Tuple)
        and len(space) > 1
        and space[0].shape is not None
        and all(part == space[0] for part in space)
    ):
        yield path, _kind(path, space[0], (len(space), *space[0].shape))
    elif isinstance(space, spaces.Dict | spaces.Tuple):
        for key, part in space.items() if isinstance(space, spaces.Dict) else enumerate(space):
            yield from _kinds(f"{path}.{key}", part)
    elif 0 not in (space.shape or ()):
        yield path, _kind(path, space, space.shape or ())


def _kind(path: str, space: spaces.Space, shape: tuple[int, ...]) -> str:
    axes = f"[{'x'.join(map(str, shape))}]" if shape else ""
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        sizes = space.n if isinstance(space, spaces.Discrete) else space.nvec
        first = int(np.min(space.start))
        end = max(int(np.max(space.start + sizes)), first + 2)
        return f"multiclass{end}{axes}" if first == 0 else f"multiclass({'|'.join(map(str, range(first, end)))}){axes}"
    if isinstance(space, spaces.MultiBinary | spaces.Box):
        return f"binary{axes}" if isinstance(space, spaces.MultiBinary) or space.dtype == bool else f"continuous{axes}"
    raise Error(
        f"`{path}` is a {type(space).__name__} space; a label is a Box, Discrete, MultiBinary, MultiDiscrete, Dict or "
        "Tuple"
    )
