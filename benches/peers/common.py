"""What the peers share: their settings, the stopping rule and the result line."""

import argparse
import json
import time
from collections.abc import Callable

import envpool
import numpy as np

TYPES, COLORS, STATES = 11, 6, 3
CELLS, ACTIONS, VOCABULARY = 49, 7, 64
GATES = dict(mingru=3, gru=3, lstm=4)
VALIDATION_SEED = 10**9


def parse_args(description: str | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    defaults = dict(
        env="BabyAI-GoToLocal-v0", core="mingru", seed=1, threads=2, frames=3_000_000, target=0.99,
        eval_every=100_000, eval_episodes=1000, envs=256, steps=16, epochs=1, minibatches=8,
        lr=2e-3, discount=0.97, gae_lambda=0.9, entropy=0.01, width=128, cell_width=8,
    )  # fmt: skip
    for name, value in defaults.items():
        parser.add_argument("--" + name.replace("_", "-"), type=type(value), default=value)
    parser.add_argument("--bf16", action="store_true", help="round the large products' factors to bfloat16")
    parser.add_argument("--compile", action="store_true", help="torch.compile the trunk")
    return parser.parse_args()


def make_pool(args: argparse.Namespace, count: int, seed: int) -> envpool.python.protocol.EnvPool:
    return envpool.make(args.env, env_type="gymnasium", num_envs=count, num_threads=args.threads, seed=seed)


def success_rate(args: argparse.Namespace, first_seed: int, episodes: int, policy: Callable[[dict], Callable]) -> float:
    """Plays one episode in each environment, stepping only those that have not ended.

    `policy` takes the first observations. It gives a function from the numbers and the images of the environments
    that are still playing to their most likely actions.
    """
    pool = make_pool(args, episodes, first_seed)
    observations, playing, solved = pool.reset()[0], np.arange(episodes, dtype=np.int32), 0
    act, images = policy(observations), observations["image"]
    while len(playing):
        observations, reward, terminated, truncated, _ = pool.step(act(playing, images), playing)
        goes_on = ~(terminated | truncated)
        solved += int((reward > 0).sum())
        playing, images = playing[goes_on], observations["image"][goes_on]
    return solved / episodes


def train(args: argparse.Namespace, update: Callable[[int], None], policy: Callable[[dict], Callable]) -> None:
    """Stops as auxrl does: once a validation reaches the target, and ten times as many episodes confirm it."""
    per_update, frames, success, confirmed, durations = args.envs * args.steps, 0, 0.0, False, []
    while frames < args.frames and not confirmed:
        start = time.perf_counter()
        update(frames)
        durations.append(time.perf_counter() - start)
        frames += per_update
        if frames % args.eval_every < per_update:
            episodes = args.eval_episodes
            success = success_rate(args, VALIDATION_SEED, episodes, policy)
            if success >= args.target:
                confirmed = success_rate(args, VALIDATION_SEED + episodes, 10 * episodes, policy) >= args.target
    # The median leaves compilation out, which favours these baselines.
    fps = per_update / float(np.median(durations))
    print(json.dumps(dict(frames=frames, success=success, confirmed=confirmed, fps=round(fps))))
