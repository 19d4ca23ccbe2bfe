"""Seeded draws of nested spaces, with every type and all manner of bounds."""

import copy

import auxrl
import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

pytestmark = pytest.mark.filterwarnings("ignore:.*(precision lowered|overflow)")

FLOATS = [np.float16, np.float32, np.float64]
SHAPES = [(), (1,), (3,), (2, 3), (6, 6), (5, 5, 6), (3, 6, 5), (7, 5, 2), (2, 5, 5, 3)]


def pick(random, options):
    return options[random.integers(len(options))]


def draw_box(random, dtype, shape):
    """Narrow or wide, near 0 or far from it, and open at either end."""
    is_float = dtype in FLOATS
    limits = np.finfo(dtype) if is_float else np.iinfo(dtype)
    largest = float(limits.max) if is_float else int(limits.max)
    scales = [scale for scale in [1, 200, 2 * 10**6, 1_700_000_000, 2**61, 1e30, 1e300] if scale < largest / 2]
    low = pick(random, [0, *scales, *(-scale for scale in scales if limits.min < 0)])
    high = np.array(low + pick(random, scales), dtype)
    low = np.array(low, dtype)
    if high == low:
        high = np.nextafter(low, np.inf, dtype=dtype)
    if is_float:
        low, high = pick(random, [(low, high)] * 4 + [(low, np.inf), (-np.inf, high), (limits.min, limits.max)])
    return spaces.Box(np.full(shape, low, dtype), np.full(shape, high, dtype), dtype=dtype)


def draw_choices(random):
    start = pick(random, [0, -3, 10**9, 2**60])
    if random.random() < 0.5:
        return spaces.Discrete(random.integers(2, 6), start=start)
    sizes = random.integers(2, 5, pick(random, [(1,), (3,), (2, 2)]))
    return spaces.MultiDiscrete(sizes, start=np.full_like(sizes, start))


def draw_observations(random, depth=0):
    kind = pick(random, ["box"] * 4 + ["choices", "binary", "text"] + ["dict", "tuple"] * (2 - depth))
    if kind == "box":
        return draw_box(random, pick(random, [*FLOATS, np.uint8, np.int32, np.int64, np.uint64]), pick(random, SHAPES))
    if kind in ["dict", "tuple"]:
        parts = [draw_observations(random, depth + 1) for _ in range(random.integers(1, 3))]
        return spaces.Tuple(parts) if kind == "tuple" else spaces.Dict(dict(zip("ba", parts)))
    if kind == "choices":
        return draw_choices(random)
    return spaces.MultiBinary(pick(random, SHAPES[1:])) if kind == "binary" else spaces.Text(9)


def draw_pair(random, space):
    """Two values that differ in one number, by as little as a user could mean something by."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        keys = list(space.keys()) if isinstance(space, spaces.Dict) else range(len(space))
        pairs = {key: draw_pair(random, space[key]) for key in keys}
        changed = pick(random, keys)
        both = [{key: pair[side if key == changed else 0] for key, pair in pairs.items()} for side in [0, 1]]
        return both if isinstance(space, spaces.Dict) else [tuple(one.values()) for one in both]
    if isinstance(space, spaces.Text):
        return ["left", "right"]
    if isinstance(space, spaces.Box):
        value = np.array(np.clip(np.zeros(space.shape, space.dtype), space.low, space.high))
    else:
        value = np.array(np.broadcast_to(getattr(space, "start", 0), space.shape), space.dtype)
    other = value.copy()
    place = random.integers(value.size)
    falls = isinstance(space, spaces.Box) and value.flat[place] == space.high.flat[place]
    if space.dtype in FLOATS and abs(value.flat[place]) > 1000:
        other.flat[place] = np.nextafter(value.flat[place], -np.inf if falls else np.inf, dtype=space.dtype)
    else:
        other.flat[place] = value.flat[place] - 1 if falls else value.flat[place] + 1
    return [value, other]


class Drawn(gym.Env):
    """Shows either of two observations, and keeps the actions that it is sent."""

    def __init__(self, observation_space, action_space, pair, sent):
        self.observation_space, self.action_space, self.pair, self.sent = observation_space, action_space, pair, sent

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.observe()

    def step(self, action):
        self.sent.append(action)
        observation, info = self.observe()
        return observation, 1.0, self.np_random.random() < 0.3, False, info

    def observe(self):
        side = self.np_random.integers(2)
        return copy.deepcopy(self.pair[side]), {"side": side}


@pytest.mark.parametrize("seed", range(150))
def test_actions_lie_in_their_space_and_different_observations_are_told_apart_or_refused(seed):
    random = np.random.default_rng(seed)
    observations = draw_observations(random)
    is_continuous = random.random() < 0.7
    actions = (
        draw_box(random, pick(random, FLOATS), pick(random, SHAPES[:4])) if is_continuous else draw_choices(random)
    )
    pair = draw_pair(random, observations)
    assert all(map(observations.contains, pair))
    sent = []
    settings = dict(
        aux="side:binary", envs=4, steps=8, width=32, frames=64, eval_episodes=2, workers=0, precision="f32"
    )
    try:
        run = auxrl.train(lambda: Drawn(observations, actions, pair, sent), **settings)
    except auxrl.Error as refusal:
        # Only differences beyond the range of 32-bit floats.
        assert "holds inf" in str(refusal) or "holds -inf" in str(refusal)
        assert "e+300" in str(observations)
        return
    policy = auxrl.load(run)
    predictions = []
    for observation in pair:
        policy.reset()
        action, predicted = policy.act(observation)
        sent.append(action)
        predictions.append(predicted["side"])
    assert len(sent) > 64 and all(map(actions.contains, sent))
    assert predictions[0] != predictions[1]
