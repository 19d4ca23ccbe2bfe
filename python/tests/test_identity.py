"""What a run records of its environment, and what `resume` and `compare` make of that."""

import functools
import json
import os
import shutil
from pathlib import Path

import auxrl
import gymnasium as gym
import numpy as np
import pytest
import stored
from toys import SMALL, Counter, Match, Warehouse, command, curves

DATA = Path(__file__).parents[2] / "tests/data"
QUICK = SMALL | dict(eval_cap=20)


def cart_pole(scale=None):
    env = gym.make("CartPole-v1")
    return gym.wrappers.TransformReward(env, lambda reward: scale * reward) if scale else env


def paying(reward):
    """Classes of one name."""

    class Own(Counter):
        def step(self, action):
            observation, _, *rest = super().step(action)
            return observation, reward, *rest

    return Own


def vector(make, count=2):
    return gym.vector.SyncVectorEnv([make] * count)


def train(env, **settings):
    is_vector = isinstance(env, gym.vector.VectorEnv)
    sizes = {} if "resume" in settings else QUICK | (dict(envs=env.num_envs) if is_vector else {})
    return auxrl.train(env, eval_env=Counter if is_vector else None, **sizes | settings)


DIFFERENT = {
    "arguments `size=9`, not `none`": (lambda: Warehouse(size=5), lambda: Warehouse(size=9)),
    "wrappers `TimeLimit, TransformReward`": (cart_pole, lambda: cart_pole(100)),
    "TransformReward.func": (lambda: cart_pole(10), lambda: cart_pole(100)),
    "max_episode_steps=200": (cart_pole, lambda: gym.make("CartPole-v1", max_episode_steps=200)),
    "other observations or rewards": (paying(1.0), paying(2.0)),
    "class `Warehouse`": (vector(Counter), vector(Warehouse)),
    "attributes `length=50`": (vector(Counter), vector(lambda: Counter(length=50))),
}


@pytest.mark.parametrize("cause", DIFFERENT)
def test_a_resume_refuses_another_environment(cause):
    first, second = DIFFERENT[cause]
    train(first, out="run")
    with pytest.raises(auxrl.Error, match=f"not the environment that run was trained on: .*{cause}.*--init run"):
        train(second, resume="run")
    assert train(first, resume="run").summary["frames"] == 64


class Unseeded(Counter):
    def step(self, action):
        observation, _, *rest = super().step(action)
        return observation, np.random.default_rng().random(), *rest


class OfItsProcess(Counter):
    def step(self, action):
        observation, _, *rest = super().step(action)
        return observation, float(os.getpid()), *rest


def compare(arguments="runs"):
    return json.loads(command(f"compare {arguments} --json"))


def arms(arguments="runs"):
    return [(arm["name"], arm["runs"]) for arm in compare(arguments)["arms"]]


def test_the_same_environment_is_one_however_it_is_made():
    makers = [
        Warehouse,
        lambda: Warehouse(5.0, seed=7, log_dir="/tmp/today"),
        functools.partial(Warehouse, size=np.int64(5)),
        lambda: gym.wrappers.RecordEpisodeStatistics(Warehouse()),
    ]
    for seed, make in enumerate(makers):
        train(make, seed=seed, out=f"runs/{seed}")
        train(makers[0], resume=f"runs/{seed}")
    assert arms() == [("no heads", 4)]
    assert "__wrapped__" not in vars(Warehouse.__init__)


def test_an_environment_that_is_not_repeatable_trains_resumes_and_compares():
    for seed in range(3):
        train(Unseeded, seed=seed, out=f"runs/{seed}")
        train(Unseeded, resume=f"runs/{seed}")
    assert "digest" not in json.loads(Path("runs/0/environment.json").read_text())
    assert arms() == [("no heads", 3)]


def test_so_does_one_that_repeats_itself_only_within_a_process(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parent))
    flags = "--envs 4 --steps 8 --width 4 --frames 32 --eval-episodes 1"
    for seed in range(3):
        command(f"train --env gym:test_identity:OfItsProcess-v0 {flags} --seed {seed} --out runs/{seed}")
    command("train --resume runs/0")
    assert arms() == [("no heads", 3)]


gym.register("OfItsProcess-v0", OfItsProcess)


def study(name, make, **settings):
    for seed in range(1, 6):
        train(make, seed=seed, out=f"runs/{name}{seed}", **settings)


def test_runs_on_different_environments_are_never_pooled_unless_they_are_arms_of_a_task():
    study("a", paying(1.0))
    study("b", paying(2.0))
    result = compare()
    assert [(arm["runs"], arm["verdict"]) for arm in result["arms"]] == [(5, None), (5, None)]
    assert "another environment than the baseline" in result["conclusions"][0]
    as_task = compare("runs --task pay")["arms"][1]
    assert as_task["verdict"] == "helps" and as_task["against_baseline"]["auc_difference"]["value"] == 3


def test_an_oracles_folder_does_not_replace_the_baseline():
    study("a_oracle", paying(5.0))
    study("baseline", paying(1.0))
    study("head", paying(1.0), aux="step:multiclass3")
    result = compare()
    assert [[run["final_success"] for run in arm["seeds"]] for arm in result["arms"]] == [[3] * 5] * 2
    assert any("Left out" in note and "digest" in note for note in result["notes"])


def test_environments_that_every_arm_has_are_levels():
    for size in [5, 9]:
        study(f"none{size}", functools.partial(Warehouse, size))
        study(f"head{size}", functools.partial(Warehouse, size), aux="step:continuous")
    levels = {level["name"] for level in compare()["levels"]}
    assert levels == {"python:Warehouse (arguments none)", "python:Warehouse (arguments size=9)"}


def test_a_user_names_environments_and_their_task():
    study("a", paying(1.0), env_name="plain", task="pay")
    study("b", Match, env_name="other", task="pay")
    assert arms() == [("no heads on plain", 5), ("no heads on other", 5)]
    assert [level["name"] for level in compare()["levels"]] == ["pay"]
    assert train(Match, env_name="my maze").directory.name == "my_maze_no-heads_seed1"


def test_runs_without_an_identity_compare_by_their_spaces():
    study("a", Match)
    study("b", lambda: Match(gym.spaces.Box(0, 3, (1,)), lambda cue: [cue]))
    for run in ["a1", "a2", "b1", "b2", "b3", "b4", "b5"]:
        os.remove(f"runs/{run}/environment.json")
    assert [runs for _, runs in arms()] == [5, 5]


def test_a_python_run_in_the_first_format_keeps_its_reading():
    shutil.copytree(DATA / "python-format-1", "run")
    spaces = Path("run/spaces.json").read_text()
    # The version that wrote the run gave these figures.
    action, predictions = auxrl.load("run").act(stored.Depot().reset(seed=0)[0])
    assert [*action, predictions["late"]] == pytest.approx([0.91930664, 0.42994797, 0.40158013], abs=1e-5)
    assert auxrl.evaluate("run", episodes=4)["return"] == pytest.approx(-2.8449429, abs=1e-4)
    before = curves("run")
    assert auxrl.train(resume="run").summary["frames"] == 640 and Path("run/spaces.json").read_text() == spaces
    assert all(curves("run")[tag][: len(values)] == values for tag, values in before.items())
    # Scaled to its bounds of 3e6, the second action would be a million times as far from its target.
    assert curves("run")["eval/return"][-1] > -20
    child = auxrl.train(init="run", envs=4, steps=8, frames=32, eval_episodes=3)
    assert curves(child)["eval/return"][0] == curves("run")["eval/return"][-1]
    copy = auxrl.train(demos="run/demos.npz", epochs=30, width=4, eval_episodes=3, held_out=0)
    assert copy.summary["validation"]["return"] == pytest.approx(-6.163, abs=0.01)


def test_a_study_in_the_first_format_compares_and_goes_on():
    shutil.copytree(DATA / "study-format-1", "study")
    learning = compare("study")["arms"][1]
    assert learning["verdict"] == "helps"
    assert [run["final_success"] for run in learning["seeds"]] == pytest.approx([116.8, 98.0, 83.0, 54.4, 46.4])
    command(
        "sweep --env gym:CartPole-v1 --arm still=--lr=0 --arm learning= --seeds 6 --width 4 --core none --lr 0.02 "
        "--envs 4 --steps 64 --frames 2048 --eval-every 512 --eval-spacing 0 --eval-episodes 5 --out study"
    )
    assert arms("study") == [("still", 6), ("learning", 6)]
