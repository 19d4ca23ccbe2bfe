"""Says in words how an environment's spaces are read."""

import json

from auxrl._spaces import Json, name_of

TIME_LIMITS = {
    "bootstrap": "a truncated episode is bootstrapped from the value of its last observation",
    "terminal": "a truncated episode counts as terminated",
}


def explain(text: str) -> list[str]:
    """A line for each part of a reading, which is given as JSON."""
    reading = json.loads(text)
    if reading["observation"] == "minigrid":
        observed = ["observation: Minigrid's symbolic view and its mission, as in the built-in levels"]
    else:
        observed = [f"{name_of(part['path'])}: {_part(part)}" for part in reading["observation"]["parts"]]
    return [
        *observed,
        f"action: {_action(reading['action'])}",
        f"time limit: {TIME_LIMITS[reading['time_limit']]}",
        "The settings `observation`, `action_range` and `time_limit` override these in a new run.",
    ]


def _part(part: Json) -> str:
    centred = ", centred before rounding to 32 bits" if part.get("origins") else ""
    match part["kind"]:
        case "measures":
            return f"a vector of {part['size']}, standardised{centred}"
        case "unscaled":
            return f"a vector of {part['size']}, unscaled"
        case "flags":
            return f"{part['size']} flags, unscaled"
        case "classes":
            return f"{sum(part['sizes'])} one-hot flags"
        case "image":
            planes, rows, columns, channels = part["shape"]
            axis = ", channels last" if channels > 1 else ", channels first" if planes > 1 else ""
            unscaled = "divided by 255" if part["in_bytes"] else "unscaled, within ±10"
            scaling = "standardised by channel" if part.get("is_standardized", True) else unscaled
            return f"an image of {rows}×{columns} with {_count(planes * channels, 'channel')}{axis}, {scaling}{centred}"
    return "text, word by word"


def _action(action: Json) -> str:
    if action["kind"] == "choices":
        sizes = action["sizes"]
        return f"one of {sizes[0]}" if len(sizes) == 1 else f"{len(sizes)} choices, with {sum(sizes)} options in all"
    ranges = set(zip(action["low"], action["high"]))
    unbounded = sum(None in bounds for bounds in zip(action["low"], action["high"]))
    numbers = _count(len(action["low"]), "number")
    if unbounded:
        return f"{numbers}, of which {unbounded} unscaled, for want of bounds"
    if len(ranges) > 1:
        return f"{numbers}, each scaled to its bounds"
    low, high = map(float, ranges.pop())
    return f"{numbers}, scaled to {low:g}..{high:g}"


def _count(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"
