"""The same trainer as envpool_torch_ppo.py, with the network and the whole update compiled by XLA.

For levels without doors only. Needs `pip install jax optax envpool`. Prints one JSON line.

    python envpool_jax_ppo.py --env BabyAI-GoToLocal-v0
"""

import argparse
import json
import time
from collections.abc import Sequence

import envpool
import jax
import jax.numpy as jnp
import numpy as np
import optax

TYPES, COLORS, STATES = 11, 6, 3
CELLS, ACTIONS, VOCABULARY, CODES = 49, 7, 64, 32

parser = argparse.ArgumentParser(description=__doc__)
for name, value in dict(
    env="BabyAI-GoToLocal-v0", seed=1, threads=2, frames=3_000_000, target=0.99,
    eval_every=100_000, eval_episodes=1000, envs=256, steps=16, epochs=1, minibatches=8,
    lr=2e-3, discount=0.97, gae_lambda=0.9, entropy=0.01, width=128, cell_width=8,
).items():  # fmt: skip
    parser.add_argument("--" + name.replace("_", "-"), type=type(value), default=value)
args = parser.parse_args()

# Only the cells that single-room levels show get a code, which keeps this baseline's tables small.
KNOWN = [(0, 0, 0), (1, 0, 0), (2, 5, 0)] + [(t, c, 0) for t in (5, 6, 7) for c in range(COLORS)]
PARTS = np.array(KNOWN) + [0, TYPES, TYPES + COLORS]
CODE = np.zeros((TYPES, COLORS), np.int32)
CODE[tuple(np.array(KNOWN)[:, :2].T)] = range(len(KNOWN))
WORDS: dict[bytes, int] = {}


class Levels:
    """EnvPool resets on the step after an episode ends; `fresh` marks where that just happened."""

    def __init__(self, count: int, seed: int):
        self.pool = envpool.make(args.env, env_type="gymnasium", num_envs=count, num_threads=args.threads, seed=seed)
        self.words = np.zeros((count, VOCABULARY), np.float32)
        self.done = np.zeros(count, bool)
        self.observe(self.pool.reset()[0], np.ones(count, bool))

    def observe(self, obs: dict, fresh: np.ndarray) -> None:
        image = obs["image"].reshape(-1, CELLS, 3)
        self.words = self.words * ~fresh[:, None]
        for i in fresh.nonzero()[0]:
            for word in obs["mission"][i].tobytes().rstrip(b"\0").split():
                self.words[i, WORDS.setdefault(word, len(WORDS))] += 1
        self.seen = CODE[image[..., 0], image[..., 1]], self.words, fresh

    def step(self, actions: jax.Array) -> np.ndarray:
        obs, reward, terminated, truncated, _ = self.pool.step(np.asarray(actions))
        self.observe(obs, self.done)
        self.done = terminated | truncated
        return reward


def initial_weights(key: jax.Array) -> dict:
    width = args.width
    layers = dict(
        cell=(CODES, args.cell_width, 1.4), view=(CELLS * args.cell_width, width, 1.4),
        gates=(width, 3 * width, 1.0), hidden=(width, width, 1.4), out=(width, ACTIONS + 1, 0.01),
    )  # fmt: skip
    keys = iter(jax.random.split(key, 8))
    weights = {
        name: (jax.nn.initializers.orthogonal(gain)(next(keys), (m, n)), jnp.zeros(n))
        for name, (m, n, gain) in layers.items()
    }
    weights["parts"] = 0.6 * jax.random.normal(next(keys), (TYPES + COLORS + STATES, CODES))
    weights["word"] = 0.2 * jax.random.normal(next(keys), (VOCABULARY, 2 * CODES))
    weights["norm"] = jnp.ones(width), jnp.zeros(width)
    return weights


def forward(weights: dict, seen: Sequence, memory: jax.Array) -> tuple:
    def dense(name: str, x: jax.Array) -> jax.Array:
        return x @ weights[name][0] + weights[name][1]

    def remember(memory: jax.Array, step: tuple) -> tuple:
        memory = step[0] * memory + step[1]
        return memory, memory

    cells, words, fresh = seen
    scale, shift = jnp.split((words @ weights["word"])[..., None, :], 2, -1)
    table = dense("cell", jax.nn.relu(weights["parts"][PARTS].sum(1) * (1 + scale) + shift))
    view = jnp.take_along_axis(table, cells[..., None], 2, mode="promise_in_bounds")
    x = jax.nn.standardize(dense("view", view.reshape(*fresh.shape, -1)))
    x = jax.nn.relu(x * weights["norm"][0] + weights["norm"][1])
    candidate, update, gate = jnp.split(dense("gates", x), 3, -1)
    update = jax.nn.sigmoid(update)
    memory, states = jax.lax.scan(remember, memory, ((1 - update) * ~fresh[..., None], update * candidate))
    out = dense("out", jax.nn.relu(dense("hidden", states * jax.nn.sigmoid(gate) + x)))
    return jax.nn.log_softmax(out[..., :ACTIONS]), out[..., ACTIONS], memory


@jax.jit
def act(weights: dict, seen: tuple, memory: jax.Array, key: jax.Array) -> tuple:
    log_probs, value, memory = forward(weights, [x[None] for x in seen], memory)
    key, draw = jax.random.split(key)
    action = jax.random.categorical(draw, log_probs[0])
    chosen = jnp.take_along_axis(log_probs[0], action[:, None], 1)[:, 0]
    return action, log_probs[0].argmax(1), chosen, value[0], memory, key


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


@jax.jit
def descend(weights: dict, state: tuple, memory: jax.Array, batch: list, envs: np.ndarray) -> tuple:
    gradient = jax.grad(loss)(weights, memory[envs], *jax.tree.map(lambda x: x[:, envs], batch))
    change, state = OPTIMIZER.update(gradient, state)
    return optax.apply_updates(weights, change), state


def collect(weights: dict, levels: Levels, memory: jax.Array, key: jax.Array) -> tuple:
    rows = []
    for _ in range(args.steps):
        seen, live = levels.seen, ~levels.done
        action, _, chosen, value, memory, key = act(weights, seen, memory, key)
        rows.append((seen, live, action, chosen, value, levels.step(action), ~levels.done))
    *batch, values, rewards, goes_on = jax.tree.map(lambda *x: np.stack(x), *rows)
    advantages, advantage = np.zeros_like(values), 0
    next_value = np.asarray(act(weights, levels.seen, memory, key)[3])
    for t in reversed(range(args.steps)):
        ahead = args.discount * goes_on[t] * (next_value + args.gae_lambda * advantage)
        advantages[t] = advantage = rewards[t] + ahead - values[t]
        next_value = values[t]
    live = advantages[batch[1]]
    batch += [(advantages - live.mean()) / (live.std() + 0.1), advantages + values]
    return jax.device_put(batch), memory, key


def success_rate(weights: dict, key: jax.Array) -> float:
    levels, memory = Levels(args.eval_episodes, 10**9), jnp.zeros((args.eval_episodes, args.width))
    ended, solved = np.zeros((2, args.eval_episodes), bool)
    while not ended.all():
        _, best, _, _, memory, _ = act(weights, levels.seen, memory, key)
        solved |= ~ended & (levels.step(best) > 0)
        ended |= levels.done
    return float(solved.mean())


def main() -> None:
    key, shuffler = jax.random.PRNGKey(args.seed), np.random.default_rng(args.seed)
    weights = initial_weights(key)
    state = OPTIMIZER.init(weights)
    levels, memory = Levels(args.envs, args.seed * args.envs), jnp.zeros((args.envs, args.width))
    per_update, frames, success, durations = args.envs * args.steps, 0, 0.0, []
    while frames < args.frames and success < args.target:
        start = time.perf_counter()
        batch, next_memory, key = collect(weights, levels, memory, key)
        for _ in range(args.epochs):
            for envs in np.split(shuffler.permutation(args.envs), args.minibatches):
                weights, state = descend(weights, state, memory, batch, envs)
        jax.block_until_ready(weights)
        memory, frames = next_memory, frames + per_update
        durations.append(time.perf_counter() - start)
        if frames % args.eval_every < per_update:
            success = success_rate(weights, key)
    # The median leaves compilation out, and evaluation is not timed: both favour this baseline.
    fps = per_update / float(np.median(durations))
    print(
        json.dumps(dict(env=args.env, frames=frames, success=success, fps=round(fps), seconds=round(frames / fps, 1)))
    )


if __name__ == "__main__":
    main()
