import re

import auxrl
import numpy as np
import pytest
from gymnasium import spaces
from toys import SMALL, Aim, Quiz

LEARN = dict(frames=6000, envs=32, steps=4, width=32, lr=3e-3, eval_episodes=100, eval_every=500, target_return=1)


def picture(shape, corner, dtype=np.uint8, light=255):
    """Dim noise, in which the answer lights the very last pixels."""

    def show(answer, random):
        pixels = (random.random(shape) * light / 8).astype(dtype)
        pixels[corner] = light * answer
        return pixels

    return spaces.Box(0, light, shape, dtype), show


def within(space, show):
    whole = spaces.Dict(noise=spaces.Box(0, 1, (2,)), parts=spaces.Tuple([spaces.Discrete(3), space]))
    return whole, lambda answer, random: {"noise": random.random(2), "parts": (1, show(answer, random))}


LAST = np.s_[-3:]
SHOWN = {
    "huge numbers": (spaces.Box(0, 1e6, (1,)), lambda answer, _: [5e5 + 10 * answer]),
    "tiny numbers": (spaces.Box(0, 1, (2, 2), np.float64), lambda answer, _: np.eye(2) * answer * 1e-7),
    "one number": (spaces.Box(0, 1, ()), lambda answer, _: np.array(answer, np.float32)),
    "discrete": (spaces.Discrete(3, start=-5), lambda answer, _: np.int64(answer - 4)),
    "binary": (spaces.MultiBinary([2, 2]), lambda answer, _: np.int8([[0, 1], [1, answer]])),
    "classes": (spaces.MultiDiscrete([3, 2], start=[0, 7]), lambda answer, random: [random.integers(3), 7 + answer]),
    "word order": (spaces.Text(40), lambda answer, _: ["Put red on blue.", "put blue on red."][answer]),
    "channels last": picture((21, 23, 3), (LAST, LAST)),
    "channels first": picture((3, 50, 9), (2, LAST, LAST)),
    "stacked": picture((2, 8, 8, 3), (1, LAST, LAST, 2)),
    "grey": picture((12, 12), (LAST, LAST)),
    "floats": picture((6, 6, 1), (LAST, LAST), np.float32, 0.01),
    "nested image": within(*picture((8, 8, 1), (LAST, LAST))),
    "nested text": within(spaces.Text(9), lambda answer, _: ["left", "right"][answer]),
}


@pytest.mark.parametrize("name", SHOWN)
def test_each_kind_of_observation_is_learnt_from(name):
    space, show = SHOWN[name]
    run = auxrl.train(lambda: Quiz(space, show), workers=0, **LEARN)
    policy, actions = auxrl.load(run), []
    for answer in [0, 1, 1, 0]:
        policy.reset()
        actions.append(policy.act(show(answer, np.random.default_rng(answer)))[0])
    assert run.summary["confirmed_return"] == 1 and actions == [0, 1, 1, 0]


def test_the_layout_of_an_image_in_memory_or_in_its_space_does_not_matter():
    space, show = picture((9, 8, 3), (LAST, LAST, 0))
    first = spaces.Box(0, 255, (3, 9, 8), np.uint8)
    ways = [
        (space, show),
        (space, lambda *asked: np.asfortranarray(show(*asked))),
        (first, lambda *asked: show(*asked).transpose(2, 0, 1)),
    ]
    runs = [auxrl.train(lambda: Quiz(*way), **SMALL) for way in ways]
    assert len({(run.directory / "weights.safetensors").read_bytes() for run in runs}) == 1


@pytest.mark.parametrize(
    "space, targets, tolerance",
    [
        (spaces.Discrete(3, start=-1), [-1, 1], 0),
        (spaces.MultiDiscrete([[3], [4]], start=[[0], [10]]), [[[0], [13]], [[2], [11]]], 0),
        (spaces.Box(np.float32([0, -300]), np.float32([100, -200])), [[20, -200], [70, -260]], 6),
        (spaces.Box(-np.inf, np.inf, (), np.float64), [-1.5, 0.5], 0.15),
        (spaces.Box(5, np.inf, (1,)), [[5], [7]], 0.15),
    ],
)
def test_each_kind_of_action_is_learnt(space, targets, tolerance):
    policy = auxrl.load(auxrl.train(lambda: Aim(space, targets), frames=10_000, envs=32, steps=4, width=32, lr=3e-3))
    actions, _ = policy.act_batch([0, 1], [True, True])
    assert np.abs(actions - targets).max() <= tolerance and actions.dtype == space.dtype
    assert space.contains(policy.act(0)[0])


def test_bounds_are_kept_to_the_last_bit():
    space = spaces.Box(0, np.random.default_rng(0).random(300), dtype=np.float64)
    run = auxrl.train(lambda: Aim(space, [0, 0]), **SMALL)
    assert (
        auxrl.evaluate(run, lambda: Aim(space, [0, 0]), episodes=2, seed=10**9)["return"]
        == run.summary["validation"]["return"]
    )


@pytest.mark.parametrize(
    "make, cause",
    [
        (lambda: Quiz(spaces.Dict(all=spaces.Sequence(spaces.Discrete(2))), None), "observation['all'] is a Sequence"),
        (lambda: Quiz(spaces.Graph(spaces.Discrete(2), None), None), "observation is a Graph"),
        (lambda: Aim(spaces.MultiBinary(2), None), "actions are a MultiBinary"),
        (lambda: Aim(spaces.Tuple([spaces.Discrete(2)]), None), "actions are a Tuple"),
        (lambda: Aim(spaces.Box(0, 5, (1,), np.int32), None), "actions are a Box of int32"),
        (lambda: Quiz(spaces.Discrete(2**40), lambda *_: 0), "the most is 16777216"),
        (lambda: Aim(spaces.Discrete(2**40), [0, 0]), "the most is 65536"),
        (lambda: Quiz(spaces.Box(0, 1, (3,)), lambda *_: [0, 1]), "it has 2 numbers, not 3"),
        (lambda: Quiz(spaces.Box(0, 1, (1,)), lambda *_: [np.nan]), "the observation holds NaN"),
        (
            lambda: Quiz(spaces.Dict(a=spaces.Discrete(2)), lambda *_: {"a": 2}),
            "['a'] does not fit its space: 2 is not",
        ),
        (lambda: Quiz(spaces.Text(9), lambda *_: "go " * 300), "more than 256 words"),
    ],
)
def test_anything_else_is_refused_by_name(make, cause):
    with pytest.raises(auxrl.Error, match=re.escape(cause)):
        auxrl.train(make, **SMALL)
