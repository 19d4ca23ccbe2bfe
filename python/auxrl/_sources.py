"""Finds out what the user's environment is, and how long its steps take."""

import functools
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import gymnasium as gym

from auxrl import _native, _spaces
from auxrl._levels import make_vec
from auxrl._native import Error

Environment: TypeAlias = str | Callable[[], gym.Env] | gym.Env | gym.vector.VectorEnv

GYM, PYTHON = "gym:", "python:"
TIMED_STEPS, TIMED_SECONDS = 50, 0.05
SAMPLED_MISSIONS = 30


@dataclass
class Made:
    make: Callable[[], gym.Env]
    step_seconds: float
    # The share of that time in which the processor works.
    busy_share: float


@dataclass
class Vector:
    env: Any
    count: int
    autoreset: str


@dataclass
class Single:
    lend: Callable[[], gym.Env]


@dataclass
class Found:
    name: str
    spaces: str
    training: Made | Vector | Single
    scoring: Made | Vector | Single | None = None
    has_one_mission: bool = False


class _Lent(gym.Wrapper):
    def close(self) -> None:
        """That is for its owner to do."""


def resolve(env: Environment, eval_env: Environment | None = None, is_for_scoring: bool = False) -> Found | str:
    """Built-in levels stay as their ids."""
    if isinstance(env, str) and _is_native(env):
        if eval_env is not None:
            raise Error("a built-in level takes no `eval_env`")
        return env
    found = _find(env)
    if is_for_scoring:
        return found
    if isinstance(found.training, Single):
        raise Error("training needs several environments: pass a function that makes one, such as `lambda: MyEnv()`")
    if eval_env is None:
        if isinstance(found.training, Vector):
            raise Error("a vector environment needs an `eval_env` to validate on: an id, a function or another one")
        return found
    if eval_env is env and isinstance(found.training, Vector):
        raise Error("`eval_env` is the environment that is trained on; validation needs another")
    scoring = _find(make_vec(eval_env, 64) if isinstance(eval_env, str) and _is_native(eval_env) else eval_env)
    if scoring.spaces != found.spaces:
        raise Error(f"`eval_env` has other spaces than the environment: {scoring.spaces}, not {found.spaces}")
    return replace(found, scoring=scoring.training)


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


def _find(env: Any) -> Found:
    if isinstance(env, str):
        return from_id(env[len(GYM) :] if env.lower().startswith(GYM) else env)
    if hasattr(env, "single_observation_space") and not isinstance(env, type):
        # The metadata can be shared by all the environments of a class.
        mode = getattr(env.unwrapped, "autoreset_mode", None) or env.metadata.get("autoreset_mode", "NextStep")
        spaces = _spaces.describe(env.single_observation_space, env.single_action_space)
        return Found(_name(env), spaces, Vector(env, env.num_envs, gym.vector.AutoresetMode(mode).value))
    if isinstance(env, gym.Env):
        return Found(_name(env), _spaces.describe(env.observation_space, env.action_space), Single(lambda: _Lent(env)))
    if callable(env):
        return _probe(env)
    raise Error(f"{env!r} is not an id, a function that makes an environment, or Gymnasium's vector environment")


def from_id(name: str) -> Found:
    name = name.strip()
    try:
        return replace(_probe(functools.partial(gym.make, name)), name=GYM + name)
    except gym.error.UnregisteredEnv as error:
        raise Error(f"{error} If a module registers it, write gym:MODULE:{name.split(':')[-1]}") from None


def _name(env: Any) -> str:
    return PYTHON + (getattr(getattr(env, "spec", None), "id", None) or type(env.unwrapped).__name__)


def _probe(make: Callable[[], gym.Env]) -> Found:
    env = make()
    if not isinstance(env, gym.Env):
        raise Error(
            f"the function gives a {type(env).__name__}, not a `gymnasium.Env`; pass a vector environment itself"
        )
    try:
        spaces = _spaces.describe(env.observation_space, env.action_space)
        has_one_mission = _spaces.is_minigrids(env.observation_space) and _has_one_mission(env)
        return Found(_name(env), spaces, Made(make, *_time_steps(env)), has_one_mission=has_one_mission)
    finally:
        env.close()


def _has_one_mission(env: gym.Env) -> bool:
    first = env.reset(seed=0)[0]["mission"]
    return all(env.reset(seed=seed)[0]["mission"] == first for seed in range(1, SAMPLED_MISSIONS))


def _time_steps(env: gym.Env) -> tuple[float, float]:
    """The median step, since the first are often checked or compiled, and the share of it that is spent working."""
    timings: list[tuple[float, float]] = []
    env.reset(seed=0)
    while len(timings) < 3 or len(timings) < TIMED_STEPS and sum(timing[0] for timing in timings) < TIMED_SECONDS:
        action, started, worked = env.action_space.sample(), time.perf_counter(), time.process_time()
        returned = env.step(action)
        timings.append((time.perf_counter() - started, time.process_time() - worked))
        if len(returned) != 5:
            raise Error("`step` must return (observation, reward, terminated, truncated, info)")
        if returned[2] or returned[3]:
            env.reset(seed=len(timings))
    seconds, working = sorted(timings)[len(timings) // 2]
    return seconds, working / max(seconds, 1e-9)
