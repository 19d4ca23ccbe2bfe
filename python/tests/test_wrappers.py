"""Environments with state outside their episodes: normalisers, shared simulators and the global random generators."""

import os
import random

import auxrl
import gymnasium as gym
import numpy as np
import pytest
from gymnasium import wrappers
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv
from toys import SMALL, Counter, Match, curves, weights


def pendulum():
    return gym.make("Pendulum-v1", max_episode_steps=10)


class Centred(gym.ObservationWrapper):
    mean = 0.0

    def observation(self, observation):
        self.mean += 0.01 * (observation - self.mean)
        return observation - self.mean


class Noisy(gym.ObservationWrapper):
    def __init__(self, env):
        super().__init__(env)
        self.noise = np.random.default_rng(0)

    def observation(self, observation):
        return observation + np.float32(0.01 * self.noise.random())


def as_in_cleanrl():
    env = wrappers.NormalizeObservation(wrappers.ClipAction(wrappers.RecordEpisodeStatistics(pendulum())))
    return wrappers.TransformReward(wrappers.NormalizeReward(env), lambda reward: np.clip(reward, -10, 10))


@pytest.mark.parametrize(
    "make, eval_env, name",
    [
        (lambda: as_in_cleanrl, None, "NormalizeObservation"),
        (lambda: as_in_cleanrl, pendulum, "NormalizeObservation"),
        (lambda: SyncVectorEnv([as_in_cleanrl] * 2), pendulum, "NormalizeObservation"),
        (lambda: AsyncVectorEnv([as_in_cleanrl] * 2), pendulum, "NormalizeObservation"),
        (lambda: wrappers.vector.NormalizeObservation(SyncVectorEnv([pendulum] * 2)), pendulum, "NormalizeObservation"),
        (lambda: lambda: wrappers.NormalizeReward(gym.make("CartPole-v1")), None, "NormalizeReward"),
        (lambda: pendulum, wrappers.NormalizeReward(pendulum()), "NormalizeReward"),
        (lambda: lambda: Centred(pendulum()), None, "Centred"),
        (lambda: SyncVectorEnv([lambda: Centred(pendulum())] * 2), pendulum, "Centred"),
    ],
)
def test_running_normalisers_are_refused(make, eval_env, name):
    with pytest.raises(auxrl.Error, match=f"`{name}` rescales .* Remove it"):
        auxrl.train(make(), eval_env=eval_env, out="run")
    assert not os.path.exists("run")


def test_wrappers_that_leave_the_score_true_are_taken():
    def frozen():
        env = wrappers.NormalizeObservation(Counter())
        env.update_running_mean = False
        return env

    assert auxrl.train(frozen, **SMALL).summary["return"] == 3
    assert auxrl.train(lambda: Noisy(Counter()), **SMALL).summary["return"] == 3
    assert auxrl.train(lambda: wrappers.NormalizeReward(Counter()), eval_env=Counter, **SMALL).summary["return"] == 3


class Adapter(gym.Env):
    """A new one steps the same simulator."""

    def __init__(self, simulator):
        self.observation_space, self.action_space = simulator.observation_space, simulator.action_space
        self.reset, self.step = simulator.reset, simulator.step


@pytest.mark.parametrize("wrap", [lambda env: wrappers.TimeLimit(env, 10), Adapter])
def test_one_environment_in_several_slots_is_refused_and_in_one_slot_trains(wrap):
    one = Match()
    with pytest.raises(auxrl.Error, match="the same environment each time"):
        auxrl.train(lambda: wrap(one), **SMALL)
    log = curves(auxrl.train(lambda: wrap(one), **SMALL | dict(envs=1, frames=160, eval_every=16)))
    assert set(log["train/episode_length"]) == set(log["eval/episode_length"]) == {10}


class Licensed(Match):
    def __init__(self):
        super().__init__()
        os.mkdir("licence")

    def close(self):
        os.rmdir("licence")


@pytest.mark.parametrize("workers", [0, 1])
def test_an_environment_of_which_only_one_can_be_open_trains(workers):
    with pytest.raises(FileExistsError):
        auxrl.train(Licensed, **SMALL)
    run = auxrl.train(Licensed, envs=1, steps=256, frames=10_000, width=32, lr=3e-3, eval_every=2000, workers=workers)
    assert run.summary["return"] == auxrl.evaluate(run, Licensed, episodes=20)["return"] == 10
    assert not os.path.exists("licence")


class Global(Counter):
    def __init__(self):
        super().__init__()
        self.bias = np.random.random()

    def step(self, action):
        observation, _, *rest = super().step(action)
        return observation, self.bias + action * np.random.random() + random.random(), *rest


def test_an_environment_that_draws_from_the_global_generators_repeats_and_leaves_them_alone():
    runs = []
    for workers in [0, 0, 2]:
        np.random.seed(3)
        runs.append(auxrl.train(Global, workers=workers, **SMALL))
        assert np.random.random() == np.random.RandomState(3).random()
    assert len({weights(run) for run in runs}) == 1
    assert len(set(curves(runs[0])["train/return"])) == 2
