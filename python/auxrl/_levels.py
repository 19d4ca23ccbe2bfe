"""The built-in levels as a Gymnasium vector environment."""

import secrets
import string
from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.error import ResetNeeded
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from auxrl import _native

Arrays = dict[str, Any]


class LevelVectorEnv(VectorEnv):
    """Observations are Minigrid's. Each label is a key of `info`, with its mask under `_` and its name."""

    def __init__(self, id: str, num_envs: int, labels: Sequence[str], autoreset_mode: AutoresetMode) -> None:
        self._levels, self._has_begun = _native.Levels(id, num_envs, list(labels)), False
        self.num_envs, self.autoreset_mode = num_envs, autoreset_mode
        self.metadata = {"autoreset_mode": autoreset_mode}
        self.single_observation_space = spaces.Dict(
            direction=spaces.Discrete(4),
            image=spaces.Box(0, 255, (7, 7, 3), np.uint8),
            mission=spaces.Text(512, min_length=0, charset=string.ascii_lowercase + " ,"),
        )
        self.single_action_space = spaces.Discrete(self._levels.actions)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self._observation_space: spaces.Space | None = None

    @property
    def observation_space(self) -> spaces.Space:
        """Made when it is first asked for, since a space of text for each environment takes a while."""
        if self._observation_space is None:
            self._observation_space = batch_space(self.single_observation_space, self.num_envs)
        return self._observation_space

    def reset(
        self, *, seed: int | Sequence[int | None] | None = None, options: Arrays | None = None
    ) -> tuple[Arrays, Arrays]:
        """One seed gives each environment the next. `options={"reset_mask": ...}` resets only some."""
        which = (options or {}).get("reset_mask", np.ones(self.num_envs, bool))
        if not (self._has_begun or np.all(which)):
            raise ResetNeeded("the first reset must be of all the environments")
        seeds: list[int | None]
        if isinstance(seed, int | np.integer):
            super().reset(seed=int(seed))
            seeds = list(range(seed, seed + self.num_envs))
        else:
            seeds = [None] * self.num_envs if seed is None else list(seed)
        if not self._has_begun:
            seeds = [secrets.randbits(63) if own is None else own for own in seeds]
        observations, infos = self._levels.reset(seeds, which)
        self._has_begun = True
        return observations, _only(infos, which)

    def step(self, actions: Any) -> tuple[Arrays, np.ndarray, np.ndarray, np.ndarray, Arrays]:
        if not self._has_begun:
            raise ResetNeeded("call `reset` before `step`")
        stepped = self._levels.step(actions, self.autoreset_mode is AutoresetMode.NEXT_STEP)
        last, rewards, terminated, truncated, last_infos = stepped
        if self.autoreset_mode is not AutoresetMode.SAME_STEP or not (ended := terminated | truncated).any():
            return stepped
        observations, infos = self._levels.reset([None] * self.num_envs, ended)
        finals = np.full(self.num_envs, None)
        for env in np.flatnonzero(ended):
            finals[env] = {key: part[env] for key, part in last.items()}
        infos.update(final_obs=finals, _final_obs=ended, final_info=_only(last_infos, ended), _final_info=ended)
        return observations, rewards, terminated, truncated, infos


def _only(infos: Arrays, which: np.ndarray) -> Arrays:
    return {key: values & np.asarray(which, bool) if key[0] == "_" else values for key, values in infos.items()}


def make_vec(
    id: str,
    num_envs: int = 1,
    labels: str | Sequence[str] = (),
    *,
    autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
) -> LevelVectorEnv:
    """`num_envs` of a built-in level, with these labels in `info`. `auxrl labels` lists them."""
    names = [name for name in labels.split(",") if name.strip()] if isinstance(labels, str) else labels
    return LevelVectorEnv(id, num_envs, names, AutoresetMode(autoreset_mode))
