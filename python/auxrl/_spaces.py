"""Decides how Gymnasium's spaces are read, in the form that a run keeps as `spaces.json`."""

import functools
import json
import math
import operator
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from gymnasium import spaces

from auxrl._native import Error

Json = dict[str, Any]
Path = tuple[str | int, ...]

FORMAT = 2
SMALLEST_IMAGE, LARGEST_IMAGE = 5, 65_535
# An array that may not be an image is read as a vector, which can learn anything from it, up to this many numbers.
LARGEST_DOUBTFUL_VECTOR = 4096
# Numbers that lie this many times their spread from 0 would lose much of that spread in 32 bits.
FAR_FROM_ZERO = 4096
# How many types, colours and states the cells of Minigrid's view have. One more type, the agent, is in full views.
CELL_PARTS = (10, 6, 3)
READINGS = ["vector", "flags", "channels_first", "channels_last"]
# In format 1, an action's bound beyond this stood for none.
FARTHEST_FIRST_BOUND = 1e6


@dataclass
class Spaces:
    """An environment's spaces, with what else decides how they are read."""

    observation: spaces.Space
    action: spaces.Space
    samples: list[Any] = field(default_factory=list)
    # Whether Minigrid or auxrl made the observations, and whether nothing has changed its rewards or time limit.
    is_minigrids: bool = False
    is_unmodified: bool = False

    def __post_init__(self) -> None:
        self.parts = dict(_parts(self.observation, ()))
        # All that a policy needs to be the same. The bounds of observations are not part of it.
        self.layout: Json = {
            "observation": [{"path": list(path), **_form(space)} for path, space in self.parts.items()],
            "action": _actions(self.action),
        }

    def is_like_minigrids(self) -> bool:
        space = self.observation
        return (
            isinstance(space, spaces.Dict)
            and set(space.keys()) - {"direction"} == {"image", "mission"}
            and space["image"].shape == (7, 7, 3)
            and _is_text(space["mission"])
        )

    def is_symbolic(self) -> bool:
        """Whether it is read as the built-in levels are."""
        cells = self._samples_of(("image",)) if self.is_minigrids and self.is_like_minigrids() else None
        return cells is not None and bool(np.all(cells < CELL_PARTS))

    def read(self, stored: str | None, settings: str | None) -> str:
        """The `stored` reading or else a new one, as JSON, with the overrides in a new run's `settings`."""
        reading = self._guess() if stored is None else self._fit(json.loads(stored))
        if settings is not None:
            self._override(reading, **json.loads(settings))
        for part in _parts_of(reading):
            part["bounds"] = _bounds_of(self.parts[tuple(part["path"])], part)
        return json.dumps(reading)

    def _guess(self) -> Json:
        observed = "minigrid" if self.is_symbolic() else {"parts": [self._part(path) for path in self._filled()]}
        return self._reading(observed, _actions(self.action), self._time_limit())

    def _reading(self, observed: Json | str, action: Json, time_limit: str) -> Json:
        return {
            "format": FORMAT,
            "observation": observed,
            "action": action,
            "time_limit": time_limit,
            "layout": self.layout,
        }

    def _time_limit(self) -> str:
        """Minigrid's reward falls with time, and does not exist past the limit."""
        return "terminal" if self.is_unmodified and self.is_symbolic() else "bootstrap"

    def _filled(self) -> list[Path]:
        return [path for path, space in self.parts.items() if _is_text(space) or _size(space)]

    def _fit(self, stored: Json) -> Json:
        ours: list[Any]
        theirs: list[Any]
        if stored["format"] == 1:
            reading = self._in_format_1()
            ours = [reading["observation"], _with_floats(reading["action"])]
            # Demonstrations in that format do not say how they were read.
            theirs = [stored["observation"], _with_floats(stored["action"])] if "action" in stored else ours
        else:
            reading = stored
            ours, theirs = (
                [layout["observation"], _with_floats(layout["action"])] for layout in [self.layout, stored["layout"]]
            )
            if stored["observation"] == "minigrid" and self.is_like_minigrids():
                theirs[0] = ours[0]
        for name, own, other in zip(["observations", "actions"], ours, theirs):
            if own != other:
                raise Error(f"it has other spaces: its {name} are {json.dumps(own)}, not {json.dumps(other)}")
        return reading

    def _in_format_1(self) -> Json:
        """The reading that runs and demonstrations stored in format 1 were trained with."""
        action = _actions(self.action)
        for side in {"low", "high"} & action.keys():
            action[side] = [
                bound if bound and abs(float(bound)) <= FARTHEST_FIRST_BOUND else None for bound in action[side]
            ]
        if self.is_like_minigrids():
            return self._reading("minigrid", action, "terminal")
        parts = []
        for path in self._filled():
            space = self.parts[path]
            sides: tuple[int, ...] = space.shape or ()
            channels = "channels_first" if len(sides) > 2 and sides[-3] < sides[-1] else "channels_last"
            is_image = _may_be_image(space) and _is_large_enough(_image_shape(sides, channels))
            parts.append({"path": list(path), **_content(space, channels if is_image else None)})
        return self._reading({"parts": parts}, action, "bootstrap")

    def _override(
        self,
        reading: Json,
        observation: str | None,
        action_range: str | None,
        time_limit: str | None,
        needs_bounds: bool,
    ) -> None:
        reading["time_limit"] = time_limit or self._time_limit()
        for override in filter(str.strip, (observation or "").split(",")):
            if reading["observation"] == "minigrid":
                reading["observation"] = {"parts": [self._part(path) for path in self._filled()]}
            self._override_parts(_parts_of(reading), override)
        action = reading["action"]
        if action_range is not None:
            action |= _narrowed(_actions(self.action), action_range)
        if needs_bounds and action["kind"] == "numbers" and None in action["low"] + action["high"]:
            raise Error(
                "RDPG's actions stay within bounds, and these have none, as under `ClipAction`; remove that wrapper, "
                'or give the range to act in, such as `action_range="-2..2"`'
            )

    def _override_parts(self, parts: list[Json], override: str) -> None:
        key, _, text = (piece.strip() for piece in override.rpartition("="))
        way, *marks = (word.strip() for word in text.lower().replace("-", "_").split(":"))
        if way not in READINGS or marks not in ([], ["unscaled"]):
            raise Error(
                f"observation: cannot read `{override.strip()}`; write [KEY.KEY=]READING[:unscaled], where a reading "
                f"is one of {', '.join(READINGS)}"
            )
        names = [".".join(map(str, part["path"])) for part in parts]
        is_named = [name == key or name.startswith(f"{key}.") or not key for name in names]
        chosen = [place for place, part in enumerate(parts) if is_named[place] and part["kind"] != "text"]
        if not chosen:
            keys = ", ".join(filter(None, names)) or "none, so write the reading alone"
            raise Error(f"observation: there are no numbers under `{key}`; the keys are {keys}")
        for place in chosen:
            parts[place] = self._part(tuple(parts[place]["path"]), way, is_scaled=not marks)

    def _part(self, path: Path, way: str | None = None, is_scaled: bool = True) -> Json:
        space = self.parts[path]
        way = way or _channels_of(space)
        if way in READINGS[2:] and not (
            2 <= len(space.shape or ()) <= 4 and _fits(_image_shape(space.shape or (), way))
        ):
            raise Error(f"the {name_of(path)} has the shape {space.shape}, which is not that of an image")
        part = {"path": list(path), **_content(space, way)}
        if part["kind"] == "text":
            return part
        part["axes"] = list(space.shape or ())
        if not is_scaled and part["kind"] == "measures":
            part["kind"] = "unscaled"
        if part["kind"] == "image":
            part["is_standardized"] = is_scaled
        is_centred = is_scaled and part["kind"] in ["measures", "image"] and not part.get("in_bytes")
        samples = self._samples_of(path)
        if is_centred and samples is not None and (origins := _origins(samples, part)):
            part["origins"] = origins
        return part

    def _samples_of(self, path: Path) -> np.ndarray | None:
        """`None` where they do not fit the space. Training names what is wrong with them."""
        try:
            values = np.array([functools.reduce(operator.getitem, path, sample) for sample in self.samples])
            values = values.reshape(len(values), *self.parts[path].shape or ())
        except (LookupError, TypeError, ValueError):
            return None
        return values if values.size and values.dtype.kind in "biuf" and np.isfinite(values).all() else None


def name_of(path: Path | list[str | int]) -> str:
    return "observation" + "".join(f"[{key!r}]" for key in path)


def _parts_of(reading: Json) -> list[Json]:
    return [] if reading["observation"] == "minigrid" else reading["observation"]["parts"]


def _is_text(space: spaces.Space) -> bool:
    return isinstance(space, spaces.Text) or any(kind.__name__ == "MissionSpace" for kind in type(space).__mro__)


def _size(space: spaces.Space) -> int:
    return math.prod(map(int, space.shape or ()))


def _parts(space: spaces.Space, path: Path) -> Iterator[tuple[Path, spaces.Space]]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for key, part in space.items() if isinstance(space, spaces.Dict) else enumerate(space):
            yield from _parts(part, (*path, key if isinstance(key, str) else int(key)))
    elif _is_text(space) or isinstance(space, spaces.Box | spaces.Discrete | spaces.MultiBinary | spaces.MultiDiscrete):
        yield path, space
    else:
        raise Error(
            f"the {name_of(path)} is a {type(space).__name__} space; auxrl reads Box, Discrete, MultiBinary, "
            "MultiDiscrete, Text, Dict and Tuple"
        )


def _form(space: spaces.Space) -> Json:
    if _is_text(space):
        return {"space": "Text"}
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        return {"space": "Discrete", **_choices(space)}
    return {
        "space": "Box" if isinstance(space, spaces.Box) else "MultiBinary",
        "shape": list(map(int, space.shape or ())),
    }


def _content(space: spaces.Space, way: str | None) -> Json:
    if _is_text(space):
        return {"kind": "text"}
    if way in READINGS[2:]:
        return {
            "kind": "image",
            "shape": _image_shape(space.shape or (), way),
            "in_bytes": bool(space.dtype == np.uint8),
        }
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete) and way != "vector":
        return {"kind": "classes", **_choices(space)}
    are_flags = way == "flags" or way is None and isinstance(space, spaces.MultiBinary)
    return {"kind": "flags" if are_flags else "measures", "size": _size(space)}


def _may_be_image(space: spaces.Space) -> bool:
    axes = len(space.shape or ())
    return isinstance(space, spaces.Box | spaces.MultiBinary) and (
        axes in [3, 4] or axes == 2 and space.dtype == np.uint8
    )


def _channels_of(space: spaces.Space) -> str | None:
    """Where an image has its channels, or `None` for anything else."""
    if not _may_be_image(space):
        return None
    sides = space.shape or ()
    first, middle, last = sides[-3:] if len(sides) > 2 else (*sides, 1)
    if min(first, last) < SMALLEST_IMAGE or first == middle or middle == last:
        are_first = first < last if min(first, last) < SMALLEST_IMAGE else first != middle
        is_doubtful = False
    else:
        are_first = first < last
        is_doubtful = True
    # Pixels share one finite range. Other bounds are those of a table, whose columns have units of their own.
    if isinstance(space, spaces.Box):
        is_doubtful |= not all(
            np.isfinite(bound).all() and len(np.unique(bound)) == 1 for bound in [space.low, space.high]
        )
    way = "channels_first" if are_first and len(sides) > 2 else "channels_last"
    is_vector = is_doubtful and _size(space) <= LARGEST_DOUBTFUL_VECTOR
    return way if _is_large_enough(_image_shape(sides, way)) and not is_vector else None


def _image_shape(sides: tuple[int, ...], way: str | None) -> list[int]:
    """Planes, rows, columns and channels. The first of four axes is a stack."""
    if len(sides) == 2:
        return [1, int(sides[0]), int(sides[1]), 1]
    stack, first, middle, last = map(int, (1, *sides)[-4:])
    return [stack * first, middle, last, 1] if way == "channels_first" else [stack, first, middle, last]


def _fits(shape: list[int]) -> bool:
    return all(shape) and max(*shape, shape[0] * shape[3]) <= LARGEST_IMAGE


def _is_large_enough(shape: list[int]) -> bool:
    return _fits(shape) and min(shape[1:3]) >= SMALLEST_IMAGE


def _origins(samples: np.ndarray, part: Json) -> list[str] | None:
    """What to take from each number before it is rounded to 32 bits, where that would lose what varies in it."""
    if np.can_cast(samples.dtype, np.float32):
        return None
    # The pixels of a channel are standardised together, so they share an origin.
    planes, rows, columns, channels = part.get("shape", [1, 1, 1, part.get("size")])
    groups = samples.reshape(-1, planes, rows * columns, channels).swapaxes(1, 2).reshape(-1, planes, 1, channels)
    ordered = np.sort(groups, axis=0)
    medians = ordered[len(ordered) // 2]
    # The ends are left out, as they may be outliers.
    spreads = ordered[-1 - len(ordered) // 10].astype(float) - ordered[len(ordered) // 10]
    spreads = np.where(spreads > 0, spreads, ordered[-1].astype(float) - ordered[0])
    is_far = np.abs(medians.astype(float)) > FAR_FROM_ZERO * np.where(spreads > 0, spreads, 1)
    origins = np.where(is_far, medians, np.zeros_like(medians))
    if 0 < np.abs(groups - origins.astype(float)).max() < np.finfo(np.float32).tiny and spreads.any():
        raise Error(
            f"the {name_of(part['path'])} varies by too little for 32-bit floats to show; multiply it by a constant"
        )
    each = np.broadcast_to(origins, (planes, rows * columns, channels))
    return list(map(str, each.ravel().tolist())) if is_far.any() else None


def _bounds_of(space: spaces.Space, part: Json) -> Json | None:
    """For each number as it is read. A run does not store them, since another environment has its own."""
    if not isinstance(space, spaces.Box):
        return None
    origins = np.array(part.get("origins", [0]), float)
    largest = float(np.finfo(np.float32).max)
    # Bounds of 64 bits are rounded before their origins are taken off.
    slack = np.spacing(np.abs(origins)) * (origins != 0)
    low = np.clip(space.low.ravel().astype(float) - origins - slack, -largest, largest)
    high = np.clip(space.high.ravel().astype(float) - origins + slack, -largest, largest)
    widest = (0, 255) if part.get("in_bytes") else (-largest, largest)
    if np.all(low <= widest[0]) and np.all(high >= widest[1]):
        return None
    return {"low": low.tolist(), "high": high.tolist()}


def _choices(space: spaces.Discrete | spaces.MultiDiscrete) -> dict[str, list[int]]:
    sizes = space.n if isinstance(space, spaces.Discrete) else space.nvec
    return {"sizes": np.ravel(sizes).tolist(), "starts": np.ravel(space.start).tolist()}


def _actions(space: spaces.Space) -> Json:
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        allowed: Json = {"kind": "choices", **_choices(space)}
    elif isinstance(space, spaces.Box) and np.issubdtype(space.dtype, np.floating):
        allowed = {"kind": "numbers", "low": _limits(space.low), "high": _limits(space.high)}
    else:
        kind = f"Box of {space.dtype}" if isinstance(space, spaces.Box) else type(space).__name__
        raise Error(f"the actions are a {kind} space; auxrl takes Discrete, MultiDiscrete and a Box of floats")
    return {"shape": [int(side) for side in space.shape], "dtype": str(space.dtype), **allowed}


def _limits(bounds: np.ndarray) -> list[str | None]:
    """The largest floats stand for no bound, as infinity does."""
    unbounded = [math.inf, float(np.finfo(np.float32).max), float(np.finfo(np.float64).max)]
    return [None if abs(bound) in unbounded else repr(bound) for bound in bounds.astype(float).ravel().tolist()]


def _with_floats(action: Json) -> Json:
    return action | {
        side: [bound and float(bound) for bound in action[side]] for side in {"low", "high"} & action.keys()
    }


def _narrowed(action: Json, action_range: str) -> Json:
    if action["kind"] != "numbers":
        raise Error("action_range: the actions are not continuous")
    try:
        least, most = map(float, re.split(r"\.\.|,", action_range))
    except ValueError:
        least = most = math.nan
    if not -math.inf < least < most < math.inf:
        raise Error(f"action_range: cannot read `{action_range}`; write LOW..HIGH, such as -2..2")
    low = [max(least, float(bound or "-inf")) for bound in action["low"]]
    high = [min(most, float(bound or "inf")) for bound in action["high"]]
    if any(map(operator.gt, low, high)):
        raise Error(f"action_range: `{action_range}` lies outside the bounds of an action")
    return {"low": list(map(repr, low)), "high": list(map(repr, high))}
