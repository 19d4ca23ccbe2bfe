"""Tries an environment out before a run: what it is, what it shows, how long its steps take, and what it shares."""

import contextlib
import os
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import gymnasium as gym

from auxrl import _episodes, _generators, _identity, _vectors, _worker, _wrappers
from auxrl._labels import Functions
from auxrl._levels import LevelVectorEnv
from auxrl._native import Error
from auxrl._spaces import Spaces

SAMPLED_MISSIONS = 30
# The most steps, and about the most seconds, in which a label is looked for to learn its shape.
SAMPLED_INFOS, SAMPLING_SECONDS = 2000, 5.0
# The processes, and the environments in each, that must give one digest for it to count against a resume.
WITNESSES, INSTANCES = 3, 4

# Probing seeds the global random generators and watches constructors, so a sweep's threads take turns.
_turn = threading.RLock()


def _renew_turn() -> None:
    global _turn
    _turn = threading.RLock()


os.register_at_fork(after_in_child=_renew_turn)


@dataclass
class Probed:
    name: str
    spaces: Spaces
    facts: dict[str, str]
    normalizers: _wrappers.Normalizers
    generators: tuple[str, ...] = ()
    step_seconds: float = 0.0
    # The share of that time in which the processor works.
    busy_share: float = 1.0
    # Whether stepping one instance moves another.
    is_shared: bool = False
    has_one_mission: bool = False
    notes: list[str] = field(default_factory=list)


@contextlib.contextmanager
def _probing() -> Iterator[None]:
    with _turn, _generators.preserved():
        _generators.seed_all(0)
        yield


def probe_function(make: Callable[[], gym.Env]) -> Probed:
    """Plays two of its environments, of which the first twice."""
    with _probing(), contextlib.ExitStack() as open_envs:
        first = make()
        if not isinstance(first, gym.Env):
            raise Error(
                f"the function gives a {type(first).__name__}, not a `gymnasium.Env`; pass a vector environment itself"
            )
        open_envs.callback(first.close)
        layers = _identity.layers_of(first)
        spaces = _spaces_of(first.observation_space, first.action_space, layers)
        played = _episodes.play(first)
        replayed = _episodes.play(first)
        replays = replayed.digest == played.digest
        spaces.samples = played.observations
        probed = Probed(_name(first), spaces, {}, _wrappers.known_normalizers(layers))
        # A quick step of the second play, since the first are often checked or compiled, and probing slows them all.
        probed.step_seconds, working = sorted(replayed.timings)[len(replayed.timings) // 4]
        probed.busy_share = working / max(probed.step_seconds, 1e-9)
        probed.has_one_mission = spaces.is_symbolic() and _has_one_mission(first)

        with _identity.recording_arguments(layers) as arguments:
            _generators.seed_all(0)
            try:
                second = make()
                are_both_open = True
            except Exception:
                # Some simulators can be open only once.
                open_envs.close()
                _generators.seed_all(0)
                second = make()
                are_both_open = False
        generators = _generators.used_since(0)
        probed.is_shared = second.unwrapped is first.unwrapped
        if not probed.is_shared:
            open_envs.callback(second.close)
        layers = _identity.layers_of(second)
        texts = _identity.argument_texts(layers, arguments)
        fresh = _episodes.play(second)
        probed.generators = tuple(sorted(generators | fresh.generators))
        probed.facts = _identity.facts(layers, texts, arguments, "arguments") | _space_facts(spaces)
        if probed.is_shared:
            # It was made before the function was called.
            del probed.facts["arguments"], probed.facts["callbacks"]
        if fresh.digest != played.digest:
            return probed
        probed.facts["digest"] = played.digest
        if replays:
            probed.is_shared |= are_both_open and _is_moved_by(second, first, played)
            return probed
        probed.normalizers |= _wrappers.own_normalizers(layers)
        if not (probed.normalizers.observations or probed.normalizers.rewards):
            probed.notes.append(
                "The same seed gives this environment other episodes, yet each new one starts alike. If it ignores the "
                "seed of `reset`, validation replays training's episodes: draw from `self.np_random`"
            )
        return probed


def probe_made(env: Any) -> Probed:
    """For a single or a vector environment that the user has made, and will close."""
    is_vector = hasattr(env, "single_observation_space")
    layers = _identity.layers_of(env)
    members = _vectors.members_of(env)
    # A vector environment's wrappers go on from those of its members.
    layers = _identity.layers_of(members[0]) + layers[1:] if members else layers
    observations, actions = (getattr(env, f"{'single_' * is_vector}{name}_space") for name in ["observation", "action"])
    spaces = _spaces_of(observations, actions, layers)
    normalizers = _wrappers.known_normalizers(layers)
    for member in members:
        normalizers |= _wrappers.known_normalizers(_identity.layers_of(member))
    inner_facts = {}
    if isinstance(layers[0], gym.vector.AsyncVectorEnv):
        normalizers |= _wrappers.normalizers_in_processes(layers[0])
        inner_facts["members"] = layers[0].call("__str__")[0]
    with _probing():
        texts = _identity.argument_texts(layers, _identity.attributes_of(layers))
        # EnvPool cannot start again from a seed, so playing it would use up training's episodes.
        if _identity.is_envpool(layers[0]):
            plays = []
        else:
            # One step of each episode, since the others of a vector environment may end theirs at any time.
            plays = [_episodes.play(_episodes.FirstOf(env) if is_vector else env, _episodes.EPISODES) for _ in range(2)]
        replays = len({played.digest for played in plays}) == 1
        if plays and not replays and isinstance(layers[0], gym.Env):
            normalizers |= _wrappers.own_normalizers([layer for layer in layers if isinstance(layer, gym.Env)])
    facts = _identity.facts(layers, texts, _identity.attributes_of(layers), "attributes")
    facts |= inner_facts | _space_facts(spaces)
    if is_vector and replays:
        facts["first steps' digest"] = plays[0].digest
    spaces.samples = plays[0].observations if plays else []
    return Probed(_name(env), spaces, facts, normalizers, tuple(sorted(plays[0].generators)) if plays else ())


def infos_of_function(make: _generators.Factory, step_seconds: float) -> Iterator[Any]:
    """Samples in which to look for labels."""
    steps = int(min(max(SAMPLING_SECONDS / max(step_seconds, 1e-9), _episodes.STEPS), SAMPLED_INFOS))
    with _probing(), contextlib.closing(make(0)) as env:
        yield from _episodes.infos_of(env, steps)


def infos_of_vector(env: Any, names: list[str], functions: Functions) -> Iterator[Any]:
    """The same for a vector environment. Playing EnvPool would use up training's episodes."""
    if not _identity.is_envpool(env.unwrapped):
        with _probing(), contextlib.ExitStack() as stack:
            stack.callback(_vectors.keep_labels(env, names, functions))
            yield from _episodes.infos_of(env, max(SAMPLED_INFOS // env.num_envs, _episodes.STEPS))


def repeats_elsewhere(make: Callable[[], gym.Env]) -> bool:
    """Whether new processes all get one digest. If they cannot make the environment, nothing speaks against that."""
    try:
        pickled, python, variables = _worker.prepare(make)
    except Exception:
        return True
    digests = set()
    for _ in range(WITNESSES):
        command = [python, "-c", "from auxrl._probing import witness; witness()"]
        done = subprocess.run(command, input=pickled, capture_output=True, env=os.environ | dict(variables))
        digests |= {line for line in done.stdout.splitlines() if line.startswith(b"digest ")}
    return len(digests) <= 1


def witness() -> None:
    make = _worker.load(sys.stdin.buffer.read(), 0)
    for _ in range(INSTANCES):
        _generators.seed_all(0)
        with contextlib.closing(make()) as env:
            print(f"\ndigest {_episodes.play(env).digest}", flush=True)


def _name(env: Any) -> str:
    return getattr(getattr(env, "spec", None), "id", None) or type(env.unwrapped).__name__


def _spaces_of(observations: gym.Space, actions: gym.Space, layers: list[Any]) -> Spaces:
    inner, *wrappers = _identity.active(layers)
    is_ours = isinstance(inner, LevelVectorEnv)
    mission = observations.get("mission") if isinstance(observations, gym.spaces.Dict) else None
    is_minigrids = is_ours or any(kind.__name__ == "MissionSpace" for kind in type(mission).__mro__)
    is_unmodified = not wrappers and (is_ours or type(inner).__module__.startswith("minigrid."))
    return Spaces(observations, actions, is_minigrids=is_minigrids, is_unmodified=is_unmodified)


def _space_facts(spaces: Spaces) -> dict[str, str]:
    return {"observations": _identity.space_text(spaces.observation), "actions": _identity.space_text(spaces.action)}


def _has_one_mission(env: gym.Env) -> bool:
    first = env.reset(seed=0)[0]["mission"]
    return all(env.reset(seed=seed)[0]["mission"] == first for seed in range(1, SAMPLED_MISSIONS))


def _is_moved_by(env: gym.Env, other: gym.Env, undisturbed: _episodes.Played) -> bool:
    """Whether an environment that repeats itself stops doing so while another is played, as if they were one."""

    def disturb(seed: int) -> None:
        if seed < 2:
            with _generators.preserved():
                other.reset(seed=seed + _episodes.EPISODES)
                other.step(_episodes.action_in(other.action_space, lambda: 0.5))

    # An environment whose chance events are rare may differ anyway, but hardly in the same way twice.
    digest = _episodes.play(env, after_reset=disturb).digest
    return digest != undisturbed.digest and digest == _episodes.play(env, after_reset=disturb).digest
