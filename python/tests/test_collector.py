import pickle
import re

import auxrl
import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from toys import Counter


def one_step(aux, info, envs=2):
    collector = auxrl.ExtraInfoCollector(aux, 1, envs)
    collector.record(0, info)
    return collector.finish()


@pytest.mark.parametrize("by_step", [False, True])
def test_labels_and_predictions_keep_their_rows(by_step):
    collector, predictions = (
        auxrl.ExtraInfoCollector(["a:multiclass9", "b:continuous2"], 3, 2),
        np.arange(66.0).reshape(3, 2, 11),
    )
    for step in range(3):
        collector.record(step, {"a": np.array([step, 4 + step]), "b": predictions[step, :, :2]}, predictions[step])
    batch, rows = (
        collector.finish(by_step=by_step),
        (predictions if by_step else predictions.swapaxes(0, 1)).reshape(6, 11),
    )
    assert batch.labels("a").tolist() == ([0, 4, 1, 5, 2, 6] if by_step else [0, 1, 2, 4, 5, 6])
    assert np.array_equal(batch.predictions("a"), rows[:, :9]) and np.array_equal(batch.labels("b"), rows[:, :2])
    assert len(batch) == 6 and np.array_equal(batch.select([5, 0]).predictions("b"), rows[[5, 0], 9:])


@pytest.mark.parametrize(
    "info, present",
    [
        ({"a": np.array([1, 5]), "_a": np.array([True, False])}, [True, False]),
        ({"a": np.array([[True], [True]]), "name": ["x", "y"], "more": {"b": 1}}, [True, True]),
        ({"a": np.array([np.True_, None])}, [True, False]),
        ([{"a": 1.0}, {}], [True, False]),
    ],
)
def test_masks_and_absent_labels_are_missing(info, present):
    batch = one_step("a:binary", info)
    assert batch.present("a").tolist() == present and batch.labels("a")[0] == 1


@pytest.mark.parametrize("mode", AutoresetMode)
def test_each_autoreset_mode_gives_the_same_pairs(mode):
    env = SyncVectorEnv([Counter], autoreset_mode=mode)
    steps = 8 if mode is AutoresetMode.NEXT_STEP else 6
    collector, (_, info), skip = (
        auxrl.ExtraInfoCollector("step:continuous,step:continuous@next", steps, 1),
        env.reset(),
        None,
    )
    for step in range(steps):
        collector.record(step, info, skip=skip)
        _, _, ended, _, info = env.step([0])
        collector.record_after(step, info, skip=skip)
        if mode is AutoresetMode.NEXT_STEP:
            skip = ended
        elif mode is AutoresetMode.DISABLED and ended:
            _, info = env.reset(options={"reset_mask": ended})
    batch = collector.finish()
    now, then = (batch.labels(head)[batch.present(head)].tolist() for head in ["step", "step@next"])
    assert (now, then) == ([0, 1, 2] * 2, [1, 2, 3] * 2)


@pytest.mark.parametrize(
    "mistake, cause",
    [
        (lambda: one_step("near:binary", {"naer": [0, 1], "_naer": [1, 1], "x": 0}), "the keys seen are [naer, x]"),
        (lambda: one_step("a:binary", {"a": [0, 1, 1]}), "`a` in `info` has 3 entries, not 2"),
        (lambda: one_step("a:binary", {"a": [0, 2]}), "in environment 1 at step 0 is 2"),
        (lambda: one_step("a:binary", {"a": [0, 1]}).labels("b"), "there is no head `b`"),
        (lambda: one_step("a:binary", {"a": [0, 1]}).select([2]), "has no row 2"),
        (lambda: one_step("a:binary", {"a": [0, 1]}).select(np.array([True, True])), "not by a mask"),
        (lambda: auxrl.ExtraInfoCollector("a:binary", 1, 2).record(0, {}, [0]), "predictions has 1 entries, not 2"),
        (lambda: auxrl.ExtraInfoCollector("a:binary", 2, 2).finish(), "`record` was not called for step 0"),
        (lambda: auxrl.ExtraInfoCollector("a:binary", 2**40, 2**40), "must be from 1 to"),
    ],
)
def test_mistakes_are_named(mistake, cause):
    with pytest.raises(auxrl.Error, match=re.escape(cause)):
        mistake()


def test_next_labels_from_a_list_of_infos_are_the_episodes_last():
    env = gym.wrappers.vector.DictInfoToList(gym.vector.SyncVectorEnv([Counter] * 2, autoreset_mode="SameStep"))
    collector = auxrl.ExtraInfoCollector("step:multiclass4@next", 4, 2)
    _, infos = env.reset()
    for step in range(4):
        collector.record(step, infos)
        *_, infos = env.step([0, 0])
        collector.record_after(step, infos)
    assert collector.finish().labels("step").tolist() == [1, 2, 3, 1] * 2


def test_a_collector_is_pickled_in_the_middle_of_a_rollout():
    collector = auxrl.ExtraInfoCollector(["on:binary", "found:binary@rare"], 2, 1)
    collector.record(0, [{"on": 1}])
    copy = pickle.loads(pickle.dumps(collector))
    copy.record(1, [{"on": 0}])
    batch = copy.finish()
    assert batch.labels("on").tolist() == [1, 0] and not batch.present("found").any()
