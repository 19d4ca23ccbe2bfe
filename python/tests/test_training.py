import json
import os
import re
from pathlib import Path

import auxrl
import gymnasium as gym
import numpy as np
import pytest
from toys import SMALL, Counter, Quiz, curves, weights


def test_cart_pole_is_balanced_by_the_defaults():
    run = auxrl.train("CartPole-v1", target_return=475)
    assert run.summary == json.loads((run.directory / "summary.json").read_text())
    assert run.summary["confirmed_return"] >= 475
    policy, env, steps, ended = auxrl.load(run), gym.make("CartPole-v1"), 0, [False]
    observation, _ = env.reset(seed=5)
    while not any(ended):
        observation, _, *ended, _ = env.step(policy.act(observation)[0])
        steps += 1
    assert steps == auxrl.evaluate(run, episodes=1, seed=5)["length"]


def test_minigrids_own_level_trains_and_its_text_is_read():
    flags = dict(envs=16, frames=512, eval_episodes=3, aux="")
    run = auxrl.train("gym:minigrid:BabyAI-GoToLocal-v0", **flags)
    assert "encoder.symbols.mission.words" in weights(run).decode(errors="ignore")
    # A policy that has learnt the level natively needs the text, and plays the very same episodes there.
    native = auxrl.train(preset="few-frames", frames=16_384, eval_episodes=5)
    ours, theirs = (auxrl.evaluate(native, f"{way}BabyAI-GoToLocal-v0", episodes=100) for way in ["", "gym:minigrid:"])
    assert ours["success"] > 0.9
    assert [theirs[figure] for figure in ["success", "return", "length"]] == [
        ours["success"],
        ours["return"],
        ours["length"],
    ]


def test_a_head_learns_a_key_of_info_and_predicts_it_when_loaded():
    def info(step):
        return {"step": step, "far": step > 1, "place": np.array([1000 * step, -step]), "name": "x", "more": {"a": 1}}

    aux = ["step:multiclass4@next", "far:binary=0.5", "place:continuous2"]
    run = auxrl.train(lambda: Counter(info), aux=aux, **SMALL | dict(frames=8000, lr=0.01))
    policy = auxrl.load(run.directory)
    predictions = [policy.act([step])[1] for step in range(3)]
    assert [each["step"].argmax() for each in predictions] == [1, 2, 3]
    assert [round(float(each["far"])) for each in predictions] == [0, 0, 1]
    assert predictions[2]["step"].sum() == pytest.approx(1)
    assert predictions[2]["place"] == pytest.approx([2000, -2], rel=0.1)

    # The second environment starts again, and so repeats the first one's first step.
    _, first = policy.act_batch([[0], [0]], [True, True])
    actions, second = policy.act_batch([[1], [0]], [False, True])
    assert actions.shape == (2,) and np.array_equal(second["place"], [predictions[1]["place"], first["place"][0]])


ONES = [True, 1, 1.0, np.bool_(True), np.int8(1), np.float16(1), np.array(1), np.array([1.0]), np.ones((1, 1)), [1]]


def test_labels_are_read_as_people_give_them():
    def info(step):
        varying = {"one": ONES[step % len(ONES)], "half": [0, 0.5][step % 2], "odd": step % 2 or None}
        return varying | ({"rare": 7} if step == 19 else {})

    aux = "one:binary,half:continuous01,odd:binary,rare:multiclass8"
    log = curves(auxrl.train(lambda: Counter(info, length=32), aux=aux, **SMALL | dict(frames=128)))
    assert log["aux/one/prevalence"] == log["aux/odd/prevalence"] == [1] * 4
    assert log["aux/rare/commonest_share"] == [1]
    assert log["aux/half/l2"][0] / (1 - log["aux/half/r2"][0]) == pytest.approx(0.25**2, rel=1e-3)


@pytest.mark.parametrize(
    "aux, info, cause",
    [
        (
            "stpe:binary",
            lambda step: {"step": step, "name": "x"},
            "`stpe` never arrived; the keys seen are [name, step]",
        ),
        ("won:binary", lambda step: {"won": 1} if step == 3 else {}, "`@next` reads an episode's last"),
        ("step", lambda step: {"step": step}, "needs a kind"),
        ("step:binary", lambda step: {"step": step}, "is 2, where binary takes 0 or 1"),
        ("step:binary", lambda step: {"step": "1"}, "is text"),
        ("step:continuous", lambda step: {"step": [1, 2, 3][: step + 2]}, "has 3 numbers"),
        ("step:continuous", lambda step: {"step": {"a": 1}}, "name one of its keys after a dot"),
        ("step.b:binary", lambda step: {"step": {"a": 1}}, "the keys seen are [step, step.a]"),
        ("step:multiclass2", lambda step: {"step": "abcd"[step]}, 'is "c", and its 2 classes are a, b'),
        ({"step": 0.5}, lambda step: {}, "give a Gymnasium space"),
        ("step:continuous", lambda step: {"step": np.nan}, "is NaN"),
        ("", lambda step: None, "`info` is None"),
    ],
)
def test_bad_labels_are_named(aux, info, cause):
    with pytest.raises(auxrl.Error, match=re.escape(cause)):
        auxrl.train(lambda: Counter(info), aux=aux, **SMALL)


def test_a_misspelt_key_is_an_early_error():
    with pytest.raises(auxrl.Error, match=r"ends after 19\d\d\d frames"):
        auxrl.train(Counter, aux="stpe:binary", width=8, frames=10**9)


@pytest.mark.parametrize(
    "env, keywords, cause",
    [
        ("CartPol-v1", {}, "Did you mean: `CartPole`"),
        ("BabyAI-GoToLocl-v0", {}, "BabyAI-GoToLocal-v0"),
        ("gym:Nothing-v0", {}, "gym:MODULE:Nothing-v0"),
        (Counter(), {}, "pass a function"),
        (lambda env=Counter(): env, {}, "the same environment each time"),
        (lambda: 3, {}, "not a `gymnasium.Env`"),
        (Counter, {"frmes": 3}, "the nearest are frames"),
        (Counter, {"lr": "fast"}, "lr: `fast` is not a number"),
        (Counter, {"eval_env": "CartPole-v1"}, "other spaces"),
        ("Pendulum-v1", {"repeat_penalty": 1}, "need actions that are one choice"),
        (None, {}, "name a level"),
    ],
)
def test_mistakes_are_refused_before_anything_is_written(env, keywords, cause):
    with pytest.raises(auxrl.Error, match=re.escape(cause)):
        auxrl.train(env, out="run", **keywords)
    assert not os.path.exists("run")


def test_a_run_is_never_overwritten_or_played_on_other_spaces():
    before = weights(auxrl.train(Counter, out=Path("run"), **SMALL))
    with pytest.raises(auxrl.Error, match="already holds a run"):
        auxrl.train(Counter, out="run", **SMALL)
    with pytest.raises(auxrl.Error, match="other spaces"):
        auxrl.evaluate("run", "CartPole-v1")
    with pytest.raises(auxrl.Error, match="made by a Python program"):
        auxrl.evaluate("run")
    assert weights("run") == before


def test_workers_and_threads_change_only_the_speed():
    flags = SMALL | dict(envs=5, frames=1200)
    runs = [auxrl.train("Pendulum-v1", workers=count, threads=count + 1, **flags) for count in [0, 2]]
    assert weights(runs[0]) == weights(runs[1]) and curves(runs[0]) == curves(runs[1])


def test_slow_environments_run_in_other_processes_unless_they_cannot(capfd):
    def is_elsewhere(extra):
        here = os.getpid()

        def info(step):
            return {"elsewhere": os.getpid() != here, "extra": extra is None}

        flags = SMALL | dict(frames=10_000, eval_every=1, target_return=0)
        run = auxrl.train(lambda: Counter(info, pause=0.002), aux="elsewhere:binary", **flags)
        return curves(run)["aux/elsewhere/prevalence"]

    assert is_elsewhere(None) == [1]
    assert is_elsewhere(each for each in "generators cannot be pickled") == [0]
    assert "stay in this process" in capfd.readouterr().err


def test_seeds_fit_in_31_bits_and_training_misses_those_of_validation():
    seeds = {"training": [], "validation": []}

    def recorder(purpose):
        class Recorder(Counter):
            def reset(self, *, seed=None, options=None):
                seeds[purpose].append(seed)
                return super().reset(seed=seed)

        return Recorder

    auxrl.train(recorder("training"), eval_env=recorder("validation"), **SMALL)
    assert len(set(seeds["training"])) > 20 and max(seeds["training"]) < 10**9
    # Before training and after it, and then a quarter of the 64 frames in final episodes of three steps.
    assert seeds["validation"][-9:] == [10**9, 10**9 + 1] * 2 + list(range(1_500_010_000, 1_500_010_005))


def test_endless_episodes_are_cut_and_is_success_is_believed(capfd):
    run = auxrl.train(lambda: Counter(lambda step: {"is_success": False}, length=None), eval_cap=40, **SMALL)
    assert (run.summary["return"], run.summary["success"]) == (40, 0)
    assert "2 of 2 episodes were cut after 40 steps" in capfd.readouterr().err


def test_the_policy_never_sees_a_label():
    run = auxrl.train(lambda: Quiz(gym.spaces.Discrete(2), lambda *_: 0), aux="answer:binary", frames=5000, width=16)
    assert auxrl.evaluate(run, lambda: Quiz(gym.spaces.Discrete(2), lambda *_: 0))["return"] < 0.56


def test_a_run_starts_with_a_measurement_and_ends_with_one_on_fresh_episodes():
    def make():
        return Quiz(gym.spaces.Discrete(2), lambda *_: 0)

    runs = [auxrl.train(make, lr=0, width=4, frames=10_000, seed=seed) for seed in [1, 2]]
    for seed, run in enumerate(runs, 1):
        log = curves(run)
        assert log["frames"][0] == 0
        assert log["eval/return"][0] == pytest.approx(auxrl.evaluate(run, make, episodes=20, seed=10**9)["return"])
        fresh = auxrl.evaluate(run, make, episodes=1000, seed=1_500_000_000 + 10_000 * seed)["return"]
        assert (run.summary["final_episodes"], run.summary["return"]) == (1000, fresh)
        assert log["final/return"] == [pytest.approx(fresh)]
