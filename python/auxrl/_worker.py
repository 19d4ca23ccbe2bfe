"""A process that steps some of a run's environments, and what is pickled for it and by it."""

import os
import pickle
import sys
import traceback
import warnings
from collections.abc import Callable

import cloudpickle
import gymnasium as gym

from auxrl import _generators, _native


class WorkerTraceback(Exception):
    """Where a worker raised an exception."""


def prepare(make: Callable[..., gym.Env]) -> tuple[bytes, str, list[tuple[str, str]]]:
    """What to send a worker, its interpreter, and its environment variables. It never imports the user's script."""
    variables = [("PYTHONPATH", os.pathsep.join(map(os.path.abspath, sys.path)))]
    # There is already a worker for each core.
    variables.append(("OMP_NUM_THREADS", os.environ.get("OMP_NUM_THREADS", "1")))
    return cloudpickle.dumps((gym.registry, make)), sys.executable, variables


def load(pickled: bytes, seed: int) -> Callable[..., gym.Env]:
    registry, make = pickle.loads(pickled)
    gym.registry.update(registry)
    # A module that is imported later registers the same environments again.
    warnings.filterwarnings("ignore", ".*Overriding environment")
    # For draws that are too rare to have been noticed.
    _generators.seed_all(seed)
    return make


def _pack(error: BaseException) -> bytes:
    text = "".join(traceback.format_exception(error))
    try:
        pickle.loads(cloudpickle.dumps(error))
    except Exception:
        error = RuntimeError(f"{type(error).__name__}: {error}")
    return cloudpickle.dumps((error, text))


def unpack(pickled: bytes) -> BaseException:
    error, text = pickle.loads(pickled)
    error.__cause__ = WorkerTraceback(f"\n{text}")
    return error


def main() -> None:
    _native.serve(load, _pack)
