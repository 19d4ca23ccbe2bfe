"""The same trainer as envpool_torch_ppo.py, with the network and the whole update compiled by XLA.

For levels without doors only. Prints one JSON line.

    python envpool_jax_ppo.py --env BabyAI-GoToLocal-v0
"""

import functools
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np
import optax
from common import ACTIONS, CELLS, COLORS, GATES, STATES, TYPES, VOCABULARY, make_pool, parse_args, train

CODES = 32
args = parse_args(__doc__)
MEMORY = args.width * (2 if args.core == "lstm" else 1)

# Only the cells that single-room levels show get a code, which keeps this baseline's tables small.
KNOWN = [(0, 0, 0), (1, 0, 0), (2, 5, 0)] + [(t, c, 0) for t in (5, 6, 7) for c in range(COLORS)]
PARTS = np.array(KNOWN) + [0, TYPES, TYPES + COLORS]
CODE = np.zeros(TYPES * COLORS, np.int32)
CODE[[kind * COLORS + color for kind, color, _ in KNOWN]] = range(len(KNOWN))
WORDS: dict[bytes, int] = {}


@functools.cache
def word_counts(mission: bytes) -> np.ndarray:
    words = [WORDS.setdefault(word, len(WORDS)) for word in mission.rstrip(b"\0").split()]
    return np.bincount(words, minlength=VOCABULARY).astype(np.float32)


def codes(images: np.ndarray) -> np.ndarray:
    cells = images.reshape(-1, CELLS, 3)
    return CODE.take(cells[..., 0] * COLORS + cells[..., 1])


class Levels:
    """EnvPool resets on the step after an episode ends; `fresh` marks where that just happened."""

    def __init__(self, count: int, seed: int):
        self.pool = make_pool(args, count, seed)
        self.words = np.zeros((count, VOCABULARY), np.float32)
        self.done = np.zeros(count, bool)
        self.observe(self.pool.reset()[0], np.ones(count, bool))

    def observe(self, obs: dict, fresh: np.ndarray) -> None:
        self.words = self.words.copy()
        for i in fresh.nonzero()[0]:
            self.words[i] = word_counts(obs["mission"][i].tobytes())
        self.seen = codes(obs["image"]), self.words, fresh

    def step(self, actions: jax.Array) -> np.ndarray:
        obs, reward, terminated, truncated, _ = self.pool.step(np.asarray(actions))
        self.observe(obs, self.done)
        self.done = terminated | truncated
        return reward


@jax.jit
def initial_weights(key: jax.Array) -> dict:
    width, gates = args.width, GATES[args.core] * args.width
    layers = dict(
        cell=(CODES, args.cell_width, 1.4), view=(CELLS * args.cell_width, width, 1.4),
        gates=(width, gates, 1.0), hidden=(width, width, 1.4), out=(width, ACTIONS + 1, 0.01),
    )  # fmt: skip
    keys = iter(jax.random.split(key, 8))
    weights = {
        name: (jax.nn.initializers.orthogonal(gain)(next(keys), (m, n)), jnp.zeros(n))
        for name, (m, n, gain) in layers.items()
    }
    weights["parts"] = 0.6 * jax.random.normal(next(keys), (TYPES + COLORS + STATES, CODES))
    weights["word"] = 0.2 * jax.random.normal(next(keys), (VOCABULARY, 2 * CODES))
    weights["norm"] = jnp.ones(width), jnp.zeros(width)
    if args.core != "mingru":
        weights["recurrent"] = jax.nn.initializers.orthogonal()(next(keys), (width, gates))
    return weights


def remember(weights: dict, gates: jax.Array, keep: jax.Array, memory: jax.Array) -> tuple:
    """The last memory, and the core's output at each step."""

    def minimal(memory: jax.Array, step: tuple) -> tuple:
        memory = step[0] * memory + step[1]
        return memory, memory

    def gru(memory: jax.Array, step: tuple) -> tuple:
        memory = memory * step[1]
        own, past = jnp.split(step[0], 3, -1), jnp.split(memory @ weights["recurrent"], 3, -1)
        new = jnp.tanh(own[2] + jax.nn.sigmoid(own[0] + past[0]) * past[2])
        memory = new + jax.nn.sigmoid(own[1] + past[1]) * (memory - new)
        return memory, memory

    def lstm(memory: jax.Array, step: tuple) -> tuple:
        output, state = jnp.split(memory * step[1], 2, -1)
        write, stay, new, show = jnp.split(step[0] + output @ weights["recurrent"], 4, -1)
        state = jax.nn.sigmoid(stay) * state + jax.nn.sigmoid(write) * jnp.tanh(new)
        output = jax.nn.sigmoid(show) * jnp.tanh(state)
        return jnp.concatenate([output, state], -1), output

    if args.core != "mingru":
        return jax.lax.scan(gru if args.core == "gru" else lstm, memory, (gates, keep))
    candidate, update, show = jnp.split(gates, 3, -1)
    update = jax.nn.sigmoid(update)
    memory, states = jax.lax.scan(minimal, memory, ((1 - update) * keep, update * candidate))
    return memory, states * jax.nn.sigmoid(show)


def forward(weights: dict, seen: Sequence, memory: jax.Array) -> tuple:
    def dense(name: str, x: jax.Array) -> jax.Array:
        return x @ weights[name][0] + weights[name][1]

    cells, words, fresh = seen
    scale, shift = jnp.split((words @ weights["word"])[..., None, :], 2, -1)
    table = dense("cell", jax.nn.relu(weights["parts"][PARTS].sum(1) * (1 + scale) + shift))
    view = jnp.take_along_axis(table, cells[..., None], 2, mode="promise_in_bounds")
    x = jax.nn.standardize(dense("view", view.reshape(*fresh.shape, -1)))
    x = jax.nn.relu(x * weights["norm"][0] + weights["norm"][1])
    memory, outputs = remember(weights, dense("gates", x), ~fresh[..., None], memory)
    out = dense("out", jax.nn.relu(dense("hidden", outputs + x)))
    return jax.nn.log_softmax(out[..., :ACTIONS]), out[..., ACTIONS], memory


@jax.jit
def act(weights: dict, seen: tuple, memory: jax.Array, noise: np.ndarray) -> tuple:
    """With Gumbel noise, this samples; with none, it takes the most likely action."""
    log_probs, value, memory = forward(weights, [x[None] for x in seen], memory)
    action = (log_probs[0] + noise).argmax(1)
    return action, jnp.take_along_axis(log_probs[0], action[:, None], 1)[:, 0], value[0], memory


def loss(weights: dict, memory: jax.Array, seen: tuple, *frames: jax.Array) -> jax.Array:
    live, action, old, advantage, target = frames
    log_probs, value, _ = forward(weights, seen, memory)
    ratio = jnp.exp((log_probs * jax.nn.one_hot(action, ACTIONS)).sum(-1) - old)
    terms = -jnp.minimum(ratio * advantage, ratio.clip(0.8, 1.2) * advantage)
    terms += 0.5 * (value - target) ** 2 + args.entropy * (jnp.exp(log_probs) * log_probs).sum(-1)
    return (terms * live).sum() / live.sum()


UPDATES = args.frames // (args.envs * args.steps) * args.epochs * args.minibatches
SCHEDULE = optax.linear_schedule(args.lr, args.lr / 20, UPDATES)
OPTIMIZER = optax.chain(optax.clip_by_global_norm(0.5), optax.adam(SCHEDULE, eps=1e-5))


@functools.partial(jax.jit, donate_argnums=(0, 1))
def descend(weights: dict, state: tuple, memory: jax.Array, batch: list, envs: np.ndarray) -> tuple:
    gradient = jax.grad(loss)(weights, memory[envs], *jax.tree.map(lambda x: x[:, envs], batch))
    change, state = OPTIMIZER.update(gradient, state)
    return optax.apply_updates(weights, change), state


class Trainer:
    def __init__(self) -> None:
        self.weights = initial_weights(jax.random.PRNGKey(args.seed))
        self.state = jax.jit(OPTIMIZER.init)(self.weights)
        self.levels, self.random = Levels(args.envs, args.seed * args.envs), np.random.default_rng(args.seed)
        self.memory = jax.device_put(np.zeros((args.envs, MEMORY), np.float32))

    def collect(self) -> list:
        rows, levels = [], self.levels
        for noise in self.random.gumbel(size=(args.steps, args.envs, ACTIONS)).astype(np.float32):
            seen, live = levels.seen, ~levels.done
            action, chosen, value, self.memory = act(self.weights, seen, self.memory, noise)
            rows.append((seen, live, action, chosen, value, levels.step(action), ~levels.done))
        *batch, values, rewards, goes_on = jax.tree.map(lambda *x: np.stack(x), *rows)
        advantages, advantage = np.zeros_like(values), 0
        next_value = np.asarray(act(self.weights, levels.seen, self.memory, noise)[2])
        for t in reversed(range(args.steps)):
            ahead = args.discount * goes_on[t] * (next_value + args.gae_lambda * advantage)
            advantages[t] = advantage = rewards[t] + ahead - values[t]
            next_value = values[t]
        live = advantages[batch[1]]
        return jax.device_put([*batch, (advantages - live.mean()) / (live.std() + 0.1), advantages + values])

    def update(self, _: int) -> None:
        memory, batch = self.memory, self.collect()
        for _ in range(args.epochs):
            for envs in np.split(self.random.permutation(args.envs), args.minibatches):
                self.weights, self.state = descend(self.weights, self.state, memory, batch, envs)
        jax.block_until_ready(self.weights)

    def policy(self, first: dict) -> Callable:
        """Plays in pieces of the size that `act` was compiled for."""
        words = np.stack([word_counts(mission.tobytes()) for mission in first["mission"]])
        memory = np.zeros((len(words), MEMORY), np.float32)
        fresh, noise = np.zeros(args.envs, bool), np.zeros((args.envs, ACTIONS), np.float32)

        def most_likely(playing: np.ndarray, images: np.ndarray) -> np.ndarray:
            cells, actions = codes(images), np.zeros(len(playing), np.int32)
            for start in range(0, len(playing), args.envs):
                rows = np.minimum(np.arange(start, start + args.envs), len(playing) - 1)
                envs = playing[rows]
                actions[rows], _, _, memory[envs] = act(
                    self.weights, (cells[rows], words[envs], fresh), memory[envs], noise
                )
            return actions

        return most_likely


if __name__ == "__main__":
    trainer = Trainer()
    train(args, trainer.update, trainer.policy)
