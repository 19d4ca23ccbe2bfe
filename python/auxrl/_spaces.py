"""Describes Gymnasium's spaces for the native part, in the form that a run keeps as `spaces.json`."""

import json
from collections.abc import Iterator
from typing import Any

import numpy as np
from gymnasium import spaces

from auxrl._native import Error

FORMAT = 1
# A bound beyond this stands for none, as the largest float often does.
FARTHEST_BOUND = 1e6
SMALLEST_IMAGE = 5
LARGEST_IMAGE = 65_535


def describe(observations: spaces.Space, actions: spaces.Space) -> str:
    observed = "minigrid" if is_minigrids(observations) else {"parts": list(_parts(observations, []))}
    return json.dumps({"format": FORMAT, "observation": observed, "action": _actions(actions)})


def is_minigrids(space: spaces.Space) -> bool:
    return (
        isinstance(space, spaces.Dict)
        and set(space.keys()) - {"direction"} == {"image", "mission"}
        and space["image"].shape == (7, 7, 3)
        and _is_text(space["mission"])
    )


def _is_text(space: spaces.Space) -> bool:
    return isinstance(space, spaces.Text) or any(kind.__name__ == "MissionSpace" for kind in type(space).__mro__)


def _parts(space: spaces.Space, path: list[str | int]) -> Iterator[dict[str, Any]]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for key, part in space.items() if isinstance(space, spaces.Dict) else enumerate(space):
            yield from _parts(part, [*path, key if isinstance(key, str) else int(key)])
    elif _is_text(space):
        yield {"path": path, "kind": "text"}
    elif isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        yield {"path": path, "kind": "classes", **_choices(space)}
    elif isinstance(space, spaces.Box | spaces.MultiBinary):
        if image := _image_shape(space):
            yield {"path": path, "kind": "image", "shape": image, "in_bytes": space.dtype == np.uint8}
        elif size := int(np.prod(space.shape)):
            yield {"path": path, "kind": "measures" if isinstance(space, spaces.Box) else "flags", "size": size}
    else:
        raise Error(
            f"the observation{''.join(f'[{key!r}]' for key in path)} is a {type(space).__name__} space; auxrl reads "
            "Box, Discrete, MultiBinary, MultiDiscrete, Text, Dict and Tuple"
        )


def _image_shape(space: spaces.Box | spaces.MultiBinary) -> list[int] | None:
    """Planes, rows, columns and channels. Of three axes, the shorter of the outer two is not a side."""
    match [int(side) for side in space.shape]:
        case [rows, columns] if space.dtype == np.uint8:
            shape = [1, rows, columns, 1]
        case [first, middle, last]:
            shape = [first, middle, last, 1] if first < last else [1, first, middle, last]
        case [stack, first, middle, last]:
            shape = [stack * first, middle, last, 1] if first < last else [stack, first, middle, last]
        case _:
            return None
    is_image = min(shape[1:3]) >= SMALLEST_IMAGE and max(*shape, shape[0] * shape[3]) <= LARGEST_IMAGE
    return shape if is_image and all(shape) else None


def _choices(space: spaces.Discrete | spaces.MultiDiscrete) -> dict[str, list[int]]:
    sizes = space.n if isinstance(space, spaces.Discrete) else space.nvec
    return {"sizes": np.ravel(sizes).tolist(), "starts": np.ravel(space.start).tolist()}


def _actions(space: spaces.Space) -> dict[str, Any]:
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        allowed: dict[str, Any] = {"kind": "choices", **_choices(space)}
    elif isinstance(space, spaces.Box) and np.issubdtype(space.dtype, np.floating):
        allowed = {"kind": "numbers", "low": _bounds(space.low), "high": _bounds(space.high)}
    else:
        kind = f"Box of {space.dtype}" if isinstance(space, spaces.Box) else type(space).__name__
        raise Error(f"the actions are a {kind} space; auxrl takes Discrete, MultiDiscrete and a Box of floats")
    return {"shape": [int(side) for side in space.shape], "dtype": str(space.dtype), **allowed}


def _bounds(bounds: np.ndarray) -> list[str | None]:
    return [repr(bound) if abs(bound) <= FARTHEST_BOUND else None for bound in bounds.ravel().tolist()]
