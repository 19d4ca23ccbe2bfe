"""Finds the wrappers whose state a run could neither validate with nor save."""

from dataclasses import dataclass
from typing import Any

import gymnasium as gym

from auxrl import _episodes
from auxrl._native import Error


@dataclass(frozen=True)
class Normalizers:
    """The names of the wrappers that rescale observations, and rewards, by what they have seen so far."""

    observations: str | None = None
    rewards: str | None = None

    def __or__(self, other: "Normalizers") -> "Normalizers":
        return Normalizers(self.observations or other.observations, self.rewards or other.rewards)

    def check(self, is_scored: bool) -> None:
        problems = []
        if self.observations:
            problems.append(
                f"`{self.observations}` rescales observations by running statistics, which validation and the saved "
                "policy would lack. Remove it: auxrl standardises observations itself, and saves the statistics"
            )
        if self.rewards and is_scored:
            problems.append(
                f"`{self.rewards}` rescales rewards as it goes, so the returns reported would not be the task's. "
                "Remove it: auxrl normalises rewards itself, for learning only. Or give an `eval_env` without it"
            )
        if problems:
            raise Error(". Also, ".join(problems))


def known_normalizers(layers: list[Any]) -> Normalizers:
    """Gymnasium's, and those written after them."""
    found = Normalizers()
    for layer in layers:
        attributes = vars(layer)
        name = type(layer).__name__
        if "obs_rms" in attributes and getattr(layer, "update_running_mean", True):
            found |= Normalizers(observations=name)
        if "return_rms" in attributes or "ret_rms" in attributes:
            found |= Normalizers(rewards=name)
    return found


def normalizers_in_processes(env: gym.vector.AsyncVectorEnv) -> Normalizers:
    def has(attribute: str) -> bool:
        return all(env.call("has_wrapper_attr", attribute))

    is_frozen = has("update_running_mean") and not any(env.get_attr("update_running_mean"))
    return Normalizers(
        "NormalizeObservation" if has("obs_rms") and not is_frozen else None,
        "NormalizeReward" if has("return_rms") else None,
    )


def own_normalizers(layers: list[Any]) -> Normalizers:
    """Of an environment that repeats itself only when it is new, the wrapper that makes it so, if that rescales."""
    if not any(map(_may_normalize, layers)):
        return Normalizers()
    for layer in layers:
        first = _episodes.play(layer, _episodes.EPISODES)
        again = _episodes.play(layer, _episodes.EPISODES)
        if first.digest != again.digest:
            name = type(layer).__name__ if _may_normalize(layer) else None
            return Normalizers(observations=name) if first.observed != again.observed else Normalizers(rewards=name)
    return Normalizers()


def _may_normalize(layer: Any) -> bool:
    """A wrapper with a random generator of its own adds noise, and one of another kind may be a curriculum."""
    is_named_so = any(word in type(layer).__name__.lower() for word in ["norm", "standardi", "whiten", "running"])
    transforms = isinstance(layer, gym.ObservationWrapper | gym.RewardWrapper)
    has_generator = any(hasattr(value, "random") for value in vars(layer).values())
    return isinstance(layer, gym.Wrapper) and (is_named_so or transforms and not has_generator)
