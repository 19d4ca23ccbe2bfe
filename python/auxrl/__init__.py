"""Reinforcement learning with auxiliary supervision. `auxrl.torch` has the heads as a PyTorch module."""

from auxrl._levels import make_vec
from auxrl._native import Error, ExtraInfoCollector, LabelBatch, Policy, __version__
from auxrl._runs import Run, evaluate, load, train

__all__ = [
    "Error",
    "ExtraInfoCollector",
    "LabelBatch",
    "Policy",
    "Run",
    "__version__",
    "evaluate",
    "load",
    "make_vec",
    "train",
]
