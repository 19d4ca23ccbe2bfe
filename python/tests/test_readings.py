"""How spaces are read: the guesses, what is said of them, the overrides, and values that are hard to carry."""

import functools
import json
import re

import auxrl
import gymnasium as gym
import minigrid.wrappers
import numpy as np
import pytest
from gymnasium import spaces
from toys import SMALL, Aim, Counter, Match, curves, weights

LEARN = dict(frames=20_000, width=32, lr=3e-3, eval_every=2000, target_return=10, workers=0)


def table(cue):
    """Feature 0 is near 1e6, and the next four hold the cue."""
    cells = np.zeros((5, 5, 6), np.float32)
    cells[..., 0] = 1e6 + np.arange(25).reshape(5, 5)
    cells[..., 1 + cue] = 1
    return cells


def one_hot_view(cue):
    cells = np.zeros((7, 7, 20), np.uint8)
    cells[3, 6, 16 + cue] = 1
    return cells


def with_an_outlier(at):
    shown = iter(range(10**9))
    return Match(show=lambda cue: np.full(4, 1e6) if next(shown) == at else np.eye(4)[cue])


MATCHES = {
    "table": functools.partial(Match, spaces.Box(0, 2e6, (5, 5, 6)), table),
    "unbounded table": functools.partial(Match, spaces.Box(-np.inf, np.inf, (5, 5, 6)), table),
    "one-hot view": functools.partial(Match, spaces.Box(0, 255, (7, 7, 20), np.uint8), one_hot_view),
    "float64": functools.partial(Match, spaces.Box(0, 2e9, (4,), np.float64), lambda cue: 1.7e9 + np.eye(4)[cue]),
    "int64": functools.partial(
        Match, spaces.Box(0, 2**62, (4,), np.int64), lambda cue: 2**61 + np.eye(4, dtype=int)[cue]
    ),
    "first observation is an outlier": functools.partial(with_an_outlier, 0),
    "later outlier": functools.partial(with_an_outlier, 100),
}


@pytest.mark.parametrize("name", MATCHES)
def test_match_is_learnt_however_it_is_shown(name):
    run = auxrl.train(MATCHES[name], **LEARN)
    assert run.summary["return"] > 9.8


def explanation(capfd, make, **settings):
    run = auxrl.train(make, **SMALL | settings)
    return capfd.readouterr().err, json.loads((run.directory / "spaces.json").read_text())


def blank(space):
    return functools.partial(Match, space, lambda _: np.zeros(space.shape, space.dtype))


@pytest.mark.parametrize(
    "shape, override, words",
    [
        ((5, 5, 6), None, "an image of 5×5 with 6 channels, channels last, standardised by channel"),
        ((20, 7, 7), None, "an image of 7×7 with 20 channels, channels first"),
        ((3, 9, 8), None, "an image of 9×8 with 3 channels, channels first"),
        ((2, 6, 6, 8), None, "an image of 6×6 with 16 channels, channels last"),
        ((6, 7, 8), None, "a vector of 336, standardised"),
        ((5, 5, 6), "channels_first", "an image of 5×6 with 5 channels, channels first"),
        ((5, 5, 6), " Channels-Last : unscaled", "an image of 5×5 with 6 channels, channels last, unscaled"),
        ((5, 5, 6), "vector:unscaled", "a vector of 150, unscaled"),
        ((3, 3), "channels_last", "an image of 3×3 with 1 channel"),
        ((3,), "flags", "3 flags"),
    ],
)
def test_a_run_says_how_it_reads_an_array_and_a_setting_overrides_that(capfd, shape, override, words):
    said, stored = explanation(capfd, blank(spaces.Box(0, 1, shape)), observation=override)
    assert f"observation: {words}" in said and "action: one of 4" in said and "bootstrapped" in said
    assert (stored["observation"]["parts"][0]["kind"] == "image") == ("image" in words)


def test_an_override_names_a_part_and_stays_with_the_run(capfd):
    space = spaces.Dict(a=spaces.Tuple([spaces.Box(0, 9, (2,))]), b=spaces.Box(0, 9, (2,)))
    make = functools.partial(Match, space, lambda cue: {"a": ([cue, 1],), "b": [cue, 2]})
    said, stored = explanation(capfd, make, observation={"a.0": "vector:unscaled"}, out="run")
    assert (
        "observation['a'][0]: a vector of 2, unscaled" in said
        and "observation['b']: a vector of 2, standardised" in said
    )
    assert explanation(capfd, make, init="run")[1] == stored
    again = auxrl.evaluate("run", make, episodes=2, seed=10**9)
    assert again["return"] == curves("run")["eval/return"][-1]


@pytest.mark.parametrize(
    "make, settings, cause",
    [
        (Match, dict(observation="picture"), "one of vector, flags"),
        (Match, dict(observation="grid=vector"), "no numbers under `grid`"),
        (Match, dict(observation="channels_last"), "not that of an image"),
        (Match, dict(action_range="0..1"), "not continuous"),
        ("Pendulum-v1", dict(action_range="3..4"), "outside the bounds"),
        ("Pendulum-v1", dict(action_range="wide"), "write LOW..HIGH"),
        ("BabyAI-GoToLocal-v0", dict(time_limit="bootstrap"), "settings of Python environments"),
        (
            lambda: Match(spaces.Box(0, 255, (8, 8, 3), np.uint8), lambda cue: np.full((8, 8, 3), 0.25)),
            {},
            "0.25, which is no `uint8`",
        ),
        (
            lambda: Match(spaces.Box(0, 255, (8, 8, 3), np.uint8), lambda cue: np.full((8, 8, 3), 256)),
            {},
            "256, which is no `uint8`",
        ),
        (
            lambda: Match(spaces.Box(0, 1, (8, 8, 3)), lambda cue: np.zeros((3, 8, 8))),
            {},
            "the shape [3, 8, 8], not [8, 8, 3]",
        ),
        (lambda: Match(spaces.MultiBinary(1), lambda cue: [2]), {}, "a flag is 0 or 1"),
        (lambda: Match(spaces.Box(0, 1, (1,), np.float64), lambda cue: [1e-60 * cue]), {}, "too little for 32-bit"),
        (lambda: Counter(lambda _: {"is_success": np.nan}), {}, "`is_success` is NaN"),
        (lambda: Counter(lambda _: {"is_success": "True"}), {}, '`is_success` is the text "True"'),
        (lambda: Counter(lambda _: {"is_success": 0.5}), {}, "`is_success` is 0.5"),
    ],
)
def test_what_cannot_be_read_is_refused_by_name(make, settings, cause):
    with pytest.raises(auxrl.Error, match=re.escape(cause)):
        auxrl.train(make, **SMALL | settings)


@pytest.mark.parametrize("workers", [0, 2])
def test_a_value_outside_its_bounds_is_noted_once(capfd, workers):
    auxrl.train(lambda: Match(spaces.Box(0, 1, (1,)), lambda cue: [7.5 * (cue == 0)]), workers=workers, **SMALL)
    assert capfd.readouterr().err.count("The observation held 7.5, outside the bounds") == 1


def test_actions_are_scaled_to_large_bounds():
    space = spaces.Box(2e6, 5e6, (1,))
    policy = auxrl.load(
        auxrl.train(lambda: Aim(space, [2.5e6, 4e6]), frames=10_000, envs=32, steps=4, width=32, lr=3e-3)
    )
    assert policy.act_batch([0, 1], [True, True])[0].ravel() == pytest.approx([2.5e6, 4e6], abs=2e5)


def test_rdpg_refuses_actions_without_bounds_and_reaches_all_of_a_given_range():
    def make():
        return gym.wrappers.ClipAction(Aim(spaces.Box(-2, 2, (1,)), [1.8, 1.8]))

    with pytest.raises(auxrl.Error, match="action_range"):
        auxrl.train(make, algo="rdpg")
    run = auxrl.train(make, algo="rdpg", action_range="-2..2", frames=3000, warmup=500, width=16, steps=4)
    assert auxrl.load(run).act(0)[0] == pytest.approx([1.8], abs=0.2)


def test_a_full_view_of_a_small_minigrid_level_trains(capfd):
    def make():
        return minigrid.wrappers.FullyObsWrapper(gym.make("MiniGrid-Empty-Random-6x6-v0", size=7, max_steps=20))

    assert "observation['image']: an image of 7×7 with 3 channels" in explanation(capfd, make)[0]


class Lookalike(gym.Env):
    """Has Minigrid's spaces, and pays 1 for each step."""

    observation_space = gym.make("MiniGrid-Empty-5x5-v0").observation_space
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        return {"image": np.ones((7, 7, 3), np.uint8), "direction": 0, "mission": "go"}, {}

    def step(self, action):
        return self.reset()[0], 1.0, False, False, {}


def test_only_minigrids_own_time_limit_ends_the_task(capfd):
    def train(**settings):
        return weights(auxrl.train(lambda: gym.wrappers.TimeLimit(Lookalike(), 3), minibatches=1, **SMALL | settings))

    assert train() == train(time_limit="bootstrap") != train(time_limit="terminal")
    capfd.readouterr()
    assert "counts as terminated" in explanation(capfd, "gym:minigrid:MiniGrid-Empty-5x5-v0")[0]
