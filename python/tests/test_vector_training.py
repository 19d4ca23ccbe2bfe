"""The user's own vector environment."""

import functools
import re
import sys

import auxrl
import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from toys import SMALL, Counter, curves

AUX = "step:multiclass4=1,step:continuous@next=1"
# Nothing is learnt, so that each frame's losses are the same in whichever rollout it falls.
STILL = dict(width=16, lr=0, minibatches=1, eval_episodes=3, frames=1, normalize_rewards=False, last_action=False)
EPISODES = 6


def steps_of(mode):
    return EPISODES * (4 if mode is AutoresetMode.NEXT_STEP else 3)


@pytest.mark.parametrize("truncates", [False, True])
@pytest.mark.parametrize("mode", AutoresetMode)
def test_each_autoreset_mode_gives_the_same_transitions_and_labels(mode, truncates):
    def make():
        return Counter(truncates=truncates)

    alone = curves(auxrl.train(make, aux=AUX, envs=2, steps=3 * EPISODES, **STILL))
    env = SyncVectorEnv([make] * 2, autoreset_mode=mode)
    together = curves(auxrl.train(env, eval_env=make, aux=AUX, steps=steps_of(mode), **STILL))
    assert together["train/episodes"] == [2 * EPISODES] and together["train/episode_length"] == [3]
    assert together["aux/step/commonest_share"] == [pytest.approx(1 / 3)]
    for tag in [
        "train/return",
        "ppo/value_loss",
        "ppo/entropy",
        "aux/step/loss",
        "aux/step@next/l2",
        "aux/step@next/r2",
    ]:
        assert together[tag] == pytest.approx(alone[tag], rel=1e-4), tag


@pytest.mark.skipif(sys.platform != "linux", reason="EnvPool is built for Linux")
@pytest.mark.filterwarnings("ignore:EnvPool seeds")
def test_envpool_gives_them_too():
    import envpool

    def pool(seed):
        return envpool.make_gymnasium("MountainCar-v0", num_envs=2, max_episode_steps=3, seed=seed)

    aux = "elapsed_step:multiclass3,elapsed_step:continuous@next"
    run = auxrl.train(pool(0), eval_env=pool(9), aux=aux, steps=4 * EPISODES, **STILL)
    log = curves(run)
    assert (log["train/episodes"], log["train/return"], run.summary["return"]) == ([2 * EPISODES], [-3], -3)
    assert log["aux/elapsed_step/commonest_share"] == [pytest.approx(1 / 3)]
    # The variance of 1, 2 and 3.
    assert log["aux/elapsed_step@next/l2"][0] / (1 - log["aux/elapsed_step@next/r2"][0]) == pytest.approx(
        2 / 3, rel=1e-3
    )


@pytest.mark.parametrize("mode", AutoresetMode)
def test_validation_on_a_vector_environment_does_not_favour_short_episodes(mode):
    env = SyncVectorEnv([lambda: Counter(length=1), lambda: Counter(length=9)], autoreset_mode=mode)
    assert auxrl.train(Counter, eval_env=env, **SMALL | dict(eval_episodes=6)).summary["return"] == 5


def test_masks_make_labels_missing():
    env = SyncVectorEnv([lambda: Counter(lambda _: {"on": 1}), lambda: Counter(lambda _: {})])
    assert curves(auxrl.train(env, eval_env=Counter(), aux="on:binary", **STILL))["aux/on/prevalence"] == [1]


def test_our_levels_train_as_a_vector_environment():
    level = "BabyAI-GoToLocalS5N2-v0"
    env = auxrl.make_vec(level, 32, ["expert_action"])
    run = auxrl.train(env, eval_env=level, aux="expert_action:multiclass7", frames=10_000, eval_episodes=100)
    native = auxrl.evaluate(run, level, episodes=100, seed=10**9)
    assert run.summary["validation"]["return"] == pytest.approx(native["return"])
    assert np.mean(curves(run)["aux/expert_action/accuracy"]) > 0.6


def test_what_a_vector_environment_cannot_do_is_refused():
    env = SyncVectorEnv([Counter] * 2)
    for keywords, cause in [
        ({}, "needs an `eval_env`"),
        ({"eval_env": env}, "validation needs another"),
        ({"eval_env": Counter, "envs": 8}, "envs is 8, and the vector environment has 2"),
        ({"eval_env": Counter, "episode_cap": 2}, "episode_cap cannot cut"),
    ]:
        with pytest.raises(auxrl.Error, match=re.escape(cause)):
            auxrl.train(env, **keywords)


@pytest.mark.parametrize("mode", AutoresetMode)
def test_a_list_of_infos_gives_the_same_labels(mode):
    def train(wrap):
        env = wrap(SyncVectorEnv([Counter] * 2, autoreset_mode=mode))
        return curves(auxrl.train(env, eval_env=Counter, aux=AUX, steps=steps_of(mode), **STILL))

    assert train(gym.wrappers.vector.DictInfoToList) == train(lambda env: env)


@pytest.mark.parametrize("kind", [SyncVectorEnv, gym.vector.AsyncVectorEnv])
@pytest.mark.parametrize("mode", [AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP])
def test_labels_are_not_cast_to_the_type_of_the_first_environments(kind, mode):
    infos = [{"seen": True, "share": 0}, {"seen": None, "share": 0.5}]
    env = kind([functools.partial(Counter, lambda _, info=info: info) for info in infos], autoreset_mode=mode)
    aux = "seen:binary,seen:binary@next,share:continuous01"
    log = curves(auxrl.train(env, eval_env=Counter, aux=aux, steps=steps_of(mode), **STILL))
    assert log["aux/seen/prevalence"] == log["aux/seen@next/prevalence"] == [1]
    assert log["aux/share/l2"][0] / (1 - log["aux/share/r2"][0]) == pytest.approx(0.25**2, rel=1e-3)
    assert env.reset()[1]["seen"].dtype == bool
    env.close()


def test_a_rare_label_needs_no_none(capfd):
    def make():
        steps = iter(range(10**9))
        return Counter(lambda _: {"found": True} if next(steps) > 15_000 else {})

    run = auxrl.train(
        SyncVectorEnv([make] * 2), eval_env=Counter, aux="found:binary@rare,lost:binary@rare", width=4, frames=32_000
    )
    assert set(curves(run)["aux/found/prevalence"]) == {1}
    notes = capfd.readouterr().err
    assert "`lost` never came" in notes and "`found` never came" not in notes


def test_a_vector_environment_must_not_share_its_members():
    one = Counter()
    with pytest.raises(auxrl.Error, match="the same environment several times"):
        auxrl.train(SyncVectorEnv([lambda: gym.wrappers.TimeLimit(one, 2)] * 2), eval_env=Counter)
    env = SyncVectorEnv([lambda: one, Counter])
    for eval_env in [one, gym.wrappers.vector.RecordEpisodeStatistics(env)]:
        with pytest.raises(auxrl.Error, match="validation needs another"):
            auxrl.train(env, eval_env=eval_env)


@pytest.mark.skipif(sys.platform != "linux", reason="EnvPool is built for Linux")
def test_envpool_is_not_validated_on_its_training_streams():
    import envpool

    pools = [envpool.make_gymnasium("CartPole-v1", num_envs=8, seed=seed) for seed in [0, 1]]
    assert np.array_equal(pools[0].reset()[0][1:], pools[1].reset()[0][:7])
    with pytest.raises(auxrl.Error, match="replay 7 of training's streams.*seed=8"):
        auxrl.train(pools[0], eval_env=pools[1])
