"""What users' vector environments need: checks that they are apart, and labels that arrive as they were given."""

import copy
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np

from auxrl._identity import is_envpool
from auxrl._labels import Functions, Labelled, keys_of
from auxrl._native import Error


def members_of(env: Any) -> list[gym.Env]:
    """The single environments in a `SyncVectorEnv`. Those of any other cannot be reached."""
    return list(env.unwrapped.envs) if isinstance(env.unwrapped, gym.vector.SyncVectorEnv) else []


def check_members(env: Any) -> None:
    members = members_of(env)
    if len({id(member.unwrapped) for member in members}) < len(members):
        raise Error("the vector environment holds the same environment several times; make a new one for each slot")


def check_apart(env: Any, eval_env: Any) -> None:
    """Refuses an `eval_env` that would step training's environments, or replay their episodes."""
    if not hasattr(eval_env, "unwrapped") or isinstance(eval_env, type):
        return
    trained, scored = ({id(each.unwrapped) for each in [own, *members_of(own)]} for own in [env, eval_env])
    if trained & scored:
        raise Error("`eval_env` is the environment that is trained on; validation needs another")
    seeds = _envpool_seeds(env)
    if shared := seeds & _envpool_seeds(eval_env):
        raise Error(
            f"`eval_env` would replay {len(shared)} of training's streams of episodes, as EnvPool gives its "
            f"environments consecutive seeds; make it with `seed={max(seeds) + 1}` or more"
        )


def _envpool_seeds(env: Any) -> set[int]:
    if not is_envpool(env.unwrapped):
        return set()
    config = env.unwrapped.config
    return set(config.get("env_seed") or range(config["seed"], config["seed"] + config["num_envs"]))


def check_reachable(env: Any) -> None:
    if not members_of(env):
        raise Error(
            "`labels` cannot reach the environments in this vector environment; pass a function that makes one, or a "
            "SyncVectorEnv, or put the labels in `info`"
        )


def keep_labels(env: Any, names: list[str], functions: Functions) -> Callable[[], None]:
    """Until the function that it returns is called, `info` has the results of `functions`, and these labels as objects.

    Gymnasium casts all of a key's values to the type of the first, so `None` can become `False`, and 0.5 can become 0.
    """
    batcher = env.unwrapped
    if functions:
        check_reachable(env)
    if not isinstance(batcher, gym.vector.SyncVectorEnv | gym.vector.AsyncVectorEnv):
        return lambda: None
    add_others = batcher._add_info
    wanted = keys_of(names)
    members = members_of(env) if functions else []
    for slot, member in enumerate(members):
        vars(batcher)["envs"][slot] = Labelled(member, functions)

    def restore() -> None:
        del vars(batcher)["_add_info"]
        for slot, member in enumerate(members):
            vars(batcher)["envs"][slot] = member

    def add_info(infos: dict[str, Any], info: dict[str, Any], slot: int) -> dict[str, Any]:
        if not info:
            return infos
        if wanted.isdisjoint(info):
            return add_others(infos, info, slot)
        for key in wanted.intersection(info):
            if key not in infos:
                infos[key] = np.full(batcher.num_envs, None)
                infos[f"_{key}"] = np.zeros(batcher.num_envs, bool)
            value = info[key]
            infos[key][slot] = copy.deepcopy(value) if isinstance(value, np.ndarray | list | tuple | dict) else value
            infos[f"_{key}"][slot] = True
        return add_others(infos, {key: value for key, value in info.items() if key not in wanted}, slot)

    vars(batcher)["_add_info"] = add_info
    return restore
