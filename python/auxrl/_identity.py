"""The facts that tell an environment from others of its name: its class, arguments and wrappers."""

import contextlib
import enum
import functools
import inspect
import os
import re
import types
import zlib
from collections.abc import Iterator, Mapping
from typing import Any

import gymnasium as gym
import numpy as np

# By the `id` of a layer, those of its constructor's arguments that are not their defaults.
Arguments = dict[int, dict[str, Any]]

# These watch an environment, and leave its episodes alone.
PASSIVE_WRAPPERS = {
    "DictInfoToList",
    "HumanRendering",
    "Monitor",
    "OrderEnforcing",
    "PassiveEnvChecker",
    "RecordEpisodeStatistics",
    "RecordVideo",
    "RenderCollection",
}
# Arguments with such names differ between the runs or the instances of one environment.
INCIDENTAL = re.compile(
    r"(^|_)(seeds?|rng|random_state|render|verbose|debug|port|host|address|device|rank|log|logger|logdir|dir|folder"
    r"|(worker|env|run|instance)_(id|index|idx)|num_envs|batch_size|num_threads|base_path|thread_affinity)($|_)"
)
LONGEST_TEXT = 60
DEEPEST = 4


def layers_of(env: Any) -> list[Any]:
    """From the environment itself to its outermost wrapper."""
    layers = [env]
    while isinstance(layers[0], gym.Wrapper | gym.vector.VectorWrapper):
        layers.insert(0, layers[0].env)
    return layers


def active(layers: list[Any]) -> list[Any]:
    return [layer for layer in layers if type(layer).__name__ not in PASSIVE_WRAPPERS]


@contextlib.contextmanager
def recording_arguments(layers: list[Any]) -> Iterator[Arguments]:
    """Watches the constructors of these layers' classes, since a function that calls them shows nothing of that."""
    recorded: Arguments = {}
    classes: set[Any] = {type(layer) for layer in layers}
    own_constructors = {kind: vars(kind).get("__init__") for kind in classes}
    for kind, constructor in [(kind, kind.__init__) for kind in classes if inspect.isfunction(kind.__init__)]:
        kind.__init__ = _recording(constructor, recorded)
    try:
        yield recorded
    finally:
        for kind, constructor in own_constructors.items():
            if constructor is None and "__init__" in vars(kind):
                del kind.__init__
            elif inspect.isfunction(constructor):
                kind.__init__ = constructor


def _recording(constructor: Any, recorded: Arguments) -> Any:
    signature = inspect.signature(constructor, follow_wrapped=False)

    @functools.wraps(constructor)
    def record(*arguments: Any, **keywords: Any) -> None:
        constructor(*arguments, **keywords)
        _, *given = signature.bind(*arguments, **keywords).arguments.items()
        # A subclass's constructor returns last, so its arguments are the ones kept.
        recorded[id(arguments[0])] = _without_defaults(dict(given), signature)

    return record


def _without_defaults(given: dict[str, Any], signature: inspect.Signature) -> dict[str, Any]:
    kept = {}
    for name, value in given.items():
        parameter = signature.parameters[name]
        if parameter.kind is parameter.VAR_KEYWORD:
            kept.update(value)
        elif _text(value) != _text(parameter.default):
            kept[name] = value
    return kept


def attributes_of(layers: list[Any]) -> Arguments:
    """What is left of the arguments of layers that have already been made."""
    return {id(layer): _attributes(layer) for layer in layers}


def _attributes(layer: Any) -> dict[str, Any]:
    if isinstance(layer, gym.vector.SyncVectorEnv | gym.vector.AsyncVectorEnv):
        return {}
    if is_envpool(layer):
        return dict(layer.config)
    signature = inspect.signature(type(layer).__init__)
    kept = {name.lstrip("_"): value for name, value in vars(layer).items()}
    return _without_defaults(
        {name: kept[name] for name in signature.parameters if name in kept and name != "kwargs"}, signature
    )


def is_envpool(env: Any) -> bool:
    return any(kind.__module__.startswith("envpool") for kind in type(env).__mro__)


def argument_texts(layers: list[Any], arguments: Arguments) -> dict[str, tuple[str, bool]]:
    """By name, each argument as text, and whether it is a function that was given to the environment itself."""
    texts = {}
    for place, layer in enumerate(active(layers)):
        prefix = f"{type(layer).__name__}." if place else ""
        for name, value in sorted(arguments.get(id(layer), {}).items()):
            if not INCIDENTAL.search(name.lower()) and not isinstance(value, gym.Env | gym.vector.VectorEnv):
                texts[f"{place} {prefix}{name}"] = (_text(value), not place and callable(value))
    return texts


def facts(layers: list[Any], before: dict[str, tuple[str, bool]], arguments: Arguments, kind: str) -> dict[str, str]:
    """`before` has the arguments' texts from before the environment was played. One that has changed since is state."""
    steady = {name: text for name, text in argument_texts(layers, arguments).items() if before.get(name) == text}

    def listed(are_callbacks: bool) -> str:
        chosen = (f"{name.split()[1]}={text}" for name, (text, own) in steady.items() if own == are_callbacks)
        return ", ".join(chosen) or "none"

    inner, *wrappers = (type(layer).__name__ for layer in active(layers))
    return {"class": inner, "wrappers": ", ".join(wrappers) or "none", kind: listed(False), "callbacks": listed(True)}


def space_text(space: gym.Space) -> str:
    if isinstance(space, gym.spaces.Dict):
        return "{" + ", ".join(f"{key}: {space_text(part)}" for key, part in space.items()) + "}"
    if isinstance(space, gym.spaces.Tuple):
        return "(" + ", ".join(map(space_text, space)) + ")"
    if isinstance(space, gym.spaces.Box):
        low, high = (_text(bound.flat[0] if len(np.unique(bound)) == 1 else bound) for bound in [space.low, space.high])
        return f"Box({low}, {high}, {space.shape}, {space.dtype})"
    if isinstance(space, gym.spaces.Discrete | gym.spaces.MultiDiscrete):
        sizes = space.n if isinstance(space, gym.spaces.Discrete) else space.nvec
        return f"{type(space).__name__}({_text(sizes)} from {_text(space.start)})"
    return f"MultiBinary{space.shape}" if isinstance(space, gym.spaces.MultiBinary) else "Text"


def _text(value: Any, depth: int = 0) -> str:
    """The same for equal values in any process. A long one is shortened to a checksum."""
    text = _whole_text(value, depth) if depth < DEEPEST else type(value).__name__
    if len(text) <= LONGEST_TEXT:
        return text
    return f"{text[: LONGEST_TEXT // 2]}...{zlib.crc32(text.encode(errors='replace')):08x}"


def _whole_text(value: Any, depth: int) -> str:
    def inner(part: Any) -> str:
        return _text(part, depth + 1)

    match value:
        case enum.Enum():
            return value.name
        case np.ndarray() if value.size > LONGEST_TEXT and value.dtype != object:
            return f"array{value.shape} {zlib.crc32(value.tobytes()):08x}"
        case np.ndarray() | np.generic() if value.dtype != np.longdouble:
            return _whole_text(value.tolist(), depth)
        case float() if value.is_integer() and abs(value) < 1e15:
            return repr(int(value))
        # A data file is the same wherever it lies.
        case os.PathLike() | str() if os.path.isabs(value):
            return repr(os.path.basename(value))
        case os.PathLike():
            return repr(os.fspath(value))
        case None | int() | float() | str() | bytes() | range():
            return repr(value)
        case list() | tuple():
            return f"[{', '.join(map(inner, value))}]"
        case set() | frozenset():
            return "{" + ", ".join(sorted(map(inner, value))) + "}"
        case Mapping():
            kept = (item for item in value.items() if not INCIDENTAL.search(str(item[0]).lower()))
            return "{" + ", ".join(sorted(f"{inner(key)}: {inner(part)}" for key, part in kept)) + "}"
        case gym.Space():
            return space_text(value)
        case functools.partial():
            return inner([value.func, value.args, value.keywords])
        case types.FunctionType():
            # Bytecode differs between versions of Python, and a captured container is as likely state as not.
            constants = [*value.__code__.co_consts, *(value.__defaults__ or ()), *_captured(value)]
            numbers = [constant for constant in constants if isinstance(constant, int | float)]
            return f"{value.__name__}{inner([*value.__code__.co_names, *numbers])}"
        case type() | types.MethodType() | types.BuiltinFunctionType() | types.ModuleType():
            return value.__name__
    public = {name: part for name, part in getattr(value, "__dict__", {}).items() if not name.startswith("_")}
    return type(value).__name__ + (inner(public) if public else "")


def _captured(function: types.FunctionType) -> Iterator[Any]:
    for cell in function.__closure__ or ():
        # A variable that has not been assigned yet.
        with contextlib.suppress(ValueError):
            yield cell.cell_contents
