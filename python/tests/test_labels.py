"""Labels as people have them, and as the inputs of a critic or an oracle."""

import json
import re
from pathlib import Path

import auxrl
import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from toys import SMALL, Counter, Match, Quiz, command, curves, weights

LEARNS = SMALL | dict(frames=8000, lr=0.01, log_every=2000)
ROOMS = ["yard", "hall", "attic", "cellar"]


def rich(step):
    return {
        "grid": np.arange(6).reshape(2, 3) == step,
        "cards": np.ma.array([step, 3 - step, 9], mask=[False, False, True]),
        "pose": {"angle": 2.0 * step - 3, "place": (step, [10.0 * step, None])},
        "pose.angle2": step % 2,
        "room": ROOMS[step],
    }


gym.register("Rich-v0", lambda: Counter(rich))
RICH = [
    "grid:binary",
    "cards:multiclass4",
    "pose.angle:angle",
    "pose.place.1:continuous",
    "pose.angle2:binary",
    "room:multiclass4",
]


def assert_predicts_rich(run):
    policy = auxrl.load(run)
    for step in range(3):
        _, predictions = policy.act([step])
        assert np.array_equal(predictions["grid"] > 0.5, rich(step)["grid"])
        assert predictions["cards"].shape == (3, 4) and predictions["cards"][:2].argmax(1).tolist() == [step, 3 - step]
        assert predictions["pose.angle"] == pytest.approx(2 * step - 3, abs=0.3)
        assert predictions["pose.place.1"][0] == pytest.approx(10 * step, abs=2)
        assert round(float(predictions["pose.angle2"])) == step % 2
        assert policy.classes["room"][predictions["room"].argmax()] == ROOMS[step]


@pytest.mark.parametrize("way", ["here", "workers", "vector"])
def test_arrays_dotted_keys_names_and_angles_need_no_wrapper(way):
    def make():
        return Counter(rich)

    env = gym.vector.SyncVectorEnv([make] * 4, autoreset_mode="SameStep") if way == "vector" else make
    run = auxrl.train(env, eval_env=make, aux=RICH, workers=2 * (way == "workers"), **LEARNS)
    assert_predicts_rich(run)
    assert curves(run)["aux/grid/prevalence"][-1] == pytest.approx(1 / 6)


def test_demonstrations_keep_shapes_and_names(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parent))
    command("train --env gym:test_labels:Rich-v0 --frames 1 --width 4 --out policy")
    command(f"demos --policy policy --labels {','.join(RICH)} --episodes 60 --out d.npz")
    assert np.load("d.npz")["labels/grid"].shape == (180, 2, 3)
    command(
        f"imitate --demos d.npz --aux {','.join(RICH)} --width 16 --batch 8 --epochs 40 --eval-episodes 1 --out run"
    )
    assert_predicts_rich("run")


def test_a_vector_environments_nested_info_is_read_with_its_masks():
    env = gym.vector.SyncVectorEnv([lambda: Counter(lambda step: {"a": {"b": 3, "t": (1, 2)}}), lambda: Counter()])
    collector = auxrl.ExtraInfoCollector("a.b:multiclass4,a.t.1:continuous", 1, 2)
    collector.record(0, env.reset()[1])
    batch = collector.finish()
    for head, label in [("a.b", 3), ("a.t.1", 2)]:
        assert batch.present(head).tolist() == [True, False] and batch.labels(head)[0] == label


def test_a_space_declares_the_kinds():
    space = spaces.Dict(
        die=spaces.Discrete(6, start=1),
        hand=spaces.Tuple([spaces.Discrete(3)] * 2),
        mixed=spaces.Tuple([spaces.MultiDiscrete([2, 4]), spaces.Box(-9, 9, (2, 2)), spaces.MultiBinary(2)]),
    )

    def info(step):
        mixed = (np.array([1, step]), np.full((2, 2), step), [1, 0])
        return {"state": {"die": 6 - step, "hand": (step % 3, 1), "mixed": mixed}}

    run = auxrl.train(lambda: Counter(info), aux=[{"state": space}, "reward"], **LEARNS)
    policy = auxrl.load(run)
    _, predictions = policy.act([0])
    shapes = {"die": (6,), "hand": (2, 3), "mixed.0": (2, 4), "mixed.1": (2, 2), "mixed.2": (2,)}
    assert {key: value.shape for key, value in predictions.items()} == {f"state.{key}": shapes[key] for key in shapes}
    assert policy.classes["state.die"][predictions["state.die"].argmax()] == "6"


@pytest.mark.parametrize("is_vector", [False, True])
def test_label_functions_are_called_only_where_they_are_read(is_vector):
    labels = {"counts": lambda env: [env.unwrapped.count, 1], "unread": lambda env: 1 / 0}
    env = gym.vector.SyncVectorEnv([Counter] * 4, autoreset_mode="SameStep") if is_vector else Counter
    run = auxrl.train(env, eval_env=Counter, labels=labels, aux="counts:multiclass4", **LEARNS)
    policy = auxrl.load(run)
    assert [policy.act([step])[1]["counts"].argmax(1).tolist() for step in range(3)] == [[0, 1], [1, 1], [2, 1]]
    with pytest.raises(auxrl.Error, match="a function for the label `counts`"):
        auxrl.train(env, eval_env=Counter, resume=run)
    auxrl.train(env, eval_env=Counter, resume=run, labels=labels)


@pytest.mark.parametrize(
    "env, labels, cause",
    [
        ("BabyAI-GoToLocal-v0", {"x": len}, "is built in"),
        (Counter, {"x": 3}, "takes a function"),
    ],
)
def test_label_functions_that_cannot_work_are_refused(env, labels, cause):
    with pytest.raises(auxrl.Error, match=re.escape(cause)):
        auxrl.train(env, labels=labels, aux="x:binary")


def test_a_rare_flag_and_a_rare_class_are_learnt():
    class Dice(Match):
        def observe(self):
            super().observe()
            self.point = self.np_random.random(2, np.float32)
            return np.float32([*np.eye(4)[self.cue], *self.point])

    def is_rare(env):
        return bool((env.unwrapped.point > 0.9).all())

    labels = {"flag": is_rare, "kind": lambda env: 2 if is_rare(env) else env.unwrapped.cue % 2}
    run = auxrl.train(
        lambda: Dice(spaces.Box(0, 1, (6,))), labels=labels, aux="flag:binary,kind:multiclass3", frames=60_000
    )
    policy = auxrl.load(run)
    for point, is_flagged in [([0.97, 0.97], True), ([0.97, 0.7], False), ([0.7, 0.97], False)]:
        policy.reset()
        _, predictions = policy.act([1, 0, 0, 0, *point])
        assert (predictions["flag"] > 0.5) == (predictions["kind"].argmax() == 2) == is_flagged


def blind():
    return Quiz(spaces.Discrete(2), lambda *_: 0)


def test_a_privileged_critics_policy_acts_without_the_label():
    labels = {"hidden": lambda env: {"answer": env.unwrapped.answer, "twice": [2 * env.unwrapped.answer] * 2}}
    run = auxrl.train(blind, labels=labels, privileged_critic="hidden:continuous", frames=5000, width=16)
    assert json.loads((run.directory / "labels.json").read_text())["labels"]["hidden"]["shape"] == [3]
    assert b"privileged_critic." in weights(run)
    assert auxrl.evaluate(run, blind)["return"] < 0.56
    policy = auxrl.load(run)
    actions = set()
    for info in [None, {"hidden": {"answer": 0}}, {"hidden": {"answer": 1}}]:
        policy.reset()
        actions.add(policy.act(0, info)[0])
    assert len(actions) == 1


def test_an_oracle_reads_its_labels_wherever_it_acts():
    run = auxrl.train(blind, oracle="answer:binary", frames=5000, width=16)
    assert auxrl.evaluate(run, blind) | {"levels": 0} == dict(
        episodes=1000, success=1, length=1, levels=0, oracle=True
    ) | {"return": 1}
    policy = auxrl.load(run)
    assert policy.act_batch([0, 0], [True, True], {"answer": np.array([1, 0])})[0].tolist() == [1, 0]
    with pytest.raises(auxrl.Error, match="is an oracle"):
        policy.act(0)
    with pytest.raises(auxrl.Error, match="`answr` never arrived"):
        auxrl.train(blind, oracle="answr:binary", **SMALL)


def test_label_free_tasks_take_any_spaces_and_a_kind_makes_the_name_a_key():
    space = spaces.Dict(image=spaces.Box(0, 255, (16, 16, 1), np.uint8), cue=spaces.Discrete(4))

    def show(cue):
        return {"image": np.full((16, 16, 1), 60 * cue, np.uint8), "cue": cue}

    tasks = ["reward", "next_observation", "next_latent", "inverse_action"]
    skills = auxrl.train(lambda: Match(space, show), aux=tasks, frames=30_000, width=32).summary["skills"]
    # The reward follows from the cue and the action. The next cue is drawn at random.
    assert skills["reward"]["best"] > 0.5 and skills["next_observation"]["best"] < 0.03
    run = auxrl.train(lambda: Counter(lambda step: {"reward": step == 1}), aux="reward:binary", **SMALL)
    assert "aux/reward/prevalence" in curves(run)
