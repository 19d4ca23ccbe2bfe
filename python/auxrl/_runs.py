"""Training, scoring and loading."""

import contextlib
import json
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from auxrl import _generators, _labels, _native, _signals
from auxrl._sources import Environment, Found, resolve, resolve_stored, with_labels

Location = str | os.PathLike[str]


@dataclass(frozen=True)
class Run:
    """A finished run. It can stand for its directory."""

    directory: Path

    @property
    def summary(self) -> dict[str, Any]:
        """Its `summary.json`."""
        return json.loads((self.directory / "summary.json").read_text())

    def __fspath__(self) -> str:
        return str(self.directory)


def train(
    env: Environment | None = None,
    *,
    eval_env: Environment | None = None,
    labels: _labels.Functions | None = None,
    config: Location | None = None,
    resume: Location | None = None,
    **settings: Any,
) -> Run:
    """Trains a policy, and any heads in `aux`: by PPO, by `algo="rdpg"`, or by imitating `demos`.

    `env` is a built-in level's id, a Gymnasium id, a function that makes an environment, or a vector environment,
    which needs an `eval_env` to validate on. `labels` are functions of the environment, whose results count as keys
    of `info`. The other keywords are the flags of `auxrl train`.
    """
    texts = [(key, _as_typed(key, value)) for key, value in settings.items() if value is not None]
    if env is None:
        found = resolve_stored(_native.stored_env(texts, config, resume), eval_env)
    else:
        found = resolve(env, eval_env)
    found = with_labels(found, labels)
    with _signals.stopping() as stop, _keeping_generators(found):
        directory = _native.train(found, texts, config, resume, stop)
    return Run(Path(directory).absolute())


def evaluate(
    run: Location,
    env: Environment | None = None,
    *,
    labels: _labels.Functions | None = None,
    episodes: int | None = None,
    seed: int | None = None,
    threads: int | None = None,
) -> dict[str, Any]:
    """Scores the most likely actions on unseen episodes, as `auxrl eval --json` does. Only an oracle needs `labels`."""
    if env is None:
        found = resolve_stored(_native.stored_env([], None, run), is_for_scoring=True)
    else:
        found = resolve(env, is_for_scoring=True)
    found = with_labels(found, labels)
    with _keeping_generators(found):
        return json.loads(_native.evaluate(found, run, episodes, seed, threads))


def load(run: Location) -> _native.Policy:
    """A run's policy and heads. The environment is not needed."""
    return _native.Policy(run)


def _keeping_generators(found: Found | str) -> contextlib.AbstractContextManager[None]:
    """The global random generators that an environment uses are seeded for it, and then given back as they were."""
    return _generators.preserved(found.probed.generators if isinstance(found, Found) else ())


def _as_typed(key: str, value: Any) -> str:
    if key in ["aux", "privileged_critic", "oracle"]:
        return _labels.as_text(value)
    if key == "observation" and isinstance(value, Mapping):
        return ",".join(f"{part}={reading}" for part, reading in value.items())
    if isinstance(value, Mapping | set):
        raise _native.Error(f"{key} is a {type(value).__name__}; give one value")
    if isinstance(value, list | tuple):
        return ",".join(map(str, value))
    return os.fspath(value) if isinstance(value, os.PathLike) else str(value)
