"""Finds out what the user's environment is, and refuses those that would give a wrong result."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import gymnasium as gym

from auxrl import _labels, _native, _probing, _vectors
from auxrl._generators import Factory
from auxrl._levels import make_vec
from auxrl._native import Error

Environment: TypeAlias = str | Callable[[], gym.Env] | gym.Env | gym.vector.VectorEnv

GYM, PYTHON = "gym:", "python:"


@dataclass
class Made:
    make: Factory
    step_seconds: float
    busy_share: float
    is_shared: bool


@dataclass
class Vector:
    env: Any
    count: int
    autoreset: str


@dataclass
class Single:
    lend: Factory


@dataclass
class Found:
    name: str
    probed: _probing.Probed
    training: Made | Vector | Single
    scoring: Made | Vector | Single | None = None
    labels: _labels.Functions = field(default_factory=dict)

    @property
    def function_names(self) -> list[str]:
        return list(self.labels)

    def functions_for(self, names: list[str]) -> _labels.Functions:
        """A run pays only for the label functions that it reads."""
        keys = _labels.keys_of(names)
        return {name: function for name, function in self.labels.items() if name in keys}

    def sample_infos(self, names: list[str]) -> Iterator[Any]:
        functions = self.functions_for(names)
        if isinstance(self.training, Vector):
            return _probing.infos_of_vector(self.training.env, names, functions)
        make = self.training.make if isinstance(self.training, Made) else self.training.lend
        return _probing.infos_of_function(make.with_labels(functions), self.probed.step_seconds)

    @property
    def identity(self) -> list[tuple[str, str]]:
        return list(self.probed.facts.items())

    def repeats_elsewhere(self) -> bool:
        makers = []
        for supply in [self.training, self.scoring]:
            if isinstance(supply, Made):
                makers.append(supply.make.make)
            elif isinstance(supply, Vector):
                makers.extend(getattr(supply.env.unwrapped, "env_fns", [])[:1])
        return all(map(_probing.repeats_elsewhere, makers))


class _Lent(gym.Wrapper):
    def close(self) -> None:
        """That is for its owner to do."""


def resolve(env: Environment, eval_env: Environment | None = None, is_for_scoring: bool = False) -> Found | str:
    """Built-in levels stay as their ids."""
    if isinstance(env, str) and _is_native(env):
        if eval_env is not None:
            raise Error("a built-in level takes no `eval_env`")
        return env
    found = _find(env, is_scored=eval_env is None)
    if is_for_scoring:
        return found
    if isinstance(found.training, Single):
        raise Error("training needs several environments: pass a function that makes one, such as `lambda: MyEnv()`")
    if eval_env is None:
        if isinstance(found.training, Vector):
            raise Error("a vector environment needs an `eval_env` to validate on: an id, a function or another one")
        return found
    if isinstance(found.training, Vector):
        _vectors.check_apart(env, eval_env)
    scoring = _find(make_vec(eval_env, 64) if isinstance(eval_env, str) and _is_native(eval_env) else eval_env)
    ours = found.probed
    theirs = scoring.probed
    if theirs.spaces.layout != ours.spaces.layout:
        raise Error(
            f"`eval_env` has other spaces than the environment: {theirs.spaces.layout}, not {ours.spaces.layout}"
        )
    # EnvPool's own observations cannot be sampled.
    ours.spaces.samples = ours.spaces.samples or theirs.spaces.samples
    ours.generators = tuple(sorted({*ours.generators, *theirs.generators}))
    ours.facts |= {f"eval_env {fact}": text for fact, text in theirs.facts.items()}
    return replace(found, scoring=scoring.training)


def with_labels(found: Found | str, labels: _labels.Functions | None) -> Found | str:
    functions = _labels.checked(labels)
    if not functions:
        return found
    if isinstance(found, str):
        raise Error(
            f"`labels` are functions of a Python environment, and {found} is built in; write gym:{found} for Python's"
        )
    return replace(found, labels=functions)


def resolve_stored(id: str, eval_env: Environment | None = None, is_for_scoring: bool = False) -> Found | str:
    """In a file, a control task's id means the built-in one, as it does to the command."""
    return id if _native.is_control_task(id) and eval_env is None else resolve(id, eval_env, is_for_scoring)


def _is_native(ids: str) -> bool:
    """Of an id that is nobody's, the native part gives the error."""
    first = ids.split(",")[0].strip()
    if first.startswith(PYTHON) or not first:
        return True
    if _native.is_control_task(first):
        return first not in gym.registry
    try:
        _native.check_level(first)
    except Error as unknown:
        if ":" not in first and first not in gym.registry:
            try:
                gym.spec(first)
            except gym.error.Error as error:
                raise Error(f"{unknown}. Nor is it Gymnasium's: {error}") from None
        return False
    return True


def _find(env: Any, is_scored: bool = True) -> Found:
    if isinstance(env, str):
        return from_id(env[len(GYM) :] if env.lower().startswith(GYM) else env, is_scored)
    supply: Made | Vector | Single
    if hasattr(env, "single_observation_space") and not isinstance(env, type):
        _vectors.check_members(env)
        probed = _probing.probe_made(env)
        # The metadata can be shared by all the environments of a class.
        mode = getattr(env.unwrapped, "autoreset_mode", None) or env.metadata.get("autoreset_mode", "NextStep")
        supply = Vector(env, env.num_envs, gym.vector.AutoresetMode(mode).value)
    elif isinstance(env, gym.Env):
        probed = _probing.probe_made(env)
        supply = Single(Factory(lambda: _Lent(env), probed.generators))
    elif callable(env):
        probed = _probing.probe_function(env)
        supply = Made(Factory(env, probed.generators), probed.step_seconds, probed.busy_share, probed.is_shared)
    else:
        raise Error(f"{env!r} is not an id, a function that makes an environment, or Gymnasium's vector environment")
    probed.normalizers.check(is_scored)
    return Found(PYTHON + probed.name, probed, supply)


def from_id(name: str, is_scored: bool = True) -> Found:
    name = name.strip()
    try:
        return replace(_find(functools.partial(gym.make, name), is_scored), name=GYM + name)
    except gym.error.UnregisteredEnv as error:
        raise Error(f"{error} If a module registers it, write gym:MODULE:{name.split(':')[-1]}") from None
