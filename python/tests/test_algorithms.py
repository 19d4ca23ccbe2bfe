import json
import re

import auxrl
import gymnasium as gym
import minigrid  # noqa: F401
import numpy as np
import pytest
from toys import command

LEVEL = "BabyAI-GoToLocal-v0"
SMALL = dict(width=8, eval_episodes=2)


@pytest.fixture
def arrays():
    command(f"demos --env {LEVEL} --episodes 40 --out d.npz")
    return dict(np.load("d.npz"))


def test_numpy_reads_demonstrations_and_minigrid_repeats_them(arrays):
    info, env, frame = json.loads(arrays["auxrl"].item()), gym.make(LEVEL), 0
    for episode, (seed, length) in enumerate(zip(arrays["seeds"], arrays["lengths"])):
        observation, _ = env.reset(seed=int(seed))
        for _ in range(length):
            cells, words = arrays["cells"][frame], arrays["missions"][arrays["mission_rows"][frame]]
            assert (np.stack([cells // 18, cells // 3 % 6, cells % 3], -1) == observation["image"]).all()
            assert " ".join(info["words"][word] for word in words if word) == observation["mission"]
            assert arrays["labels/see_obj"][frame] == np.isin(observation["image"][..., 0], [5, 6, 7]).any()
            observation, reward, terminated, _, _ = env.step(arrays["actions"][frame])
            assert reward == pytest.approx(arrays["rewards"][frame])
            frame += 1
        assert terminated and arrays["last_labels/expert_action"][episode] == -1
    assert frame == len(arrays["actions"]) and (arrays["labels/expert_action"] == arrays["actions"]).all()


def test_a_file_that_numpy_saved_again_gives_the_same_run(arrays):
    widened = {name: own.astype(float if own.dtype.kind == "f" else int) for name, own in arrays.items() if own.ndim}
    np.savez_compressed("again.npz", **(arrays | widened), notes=np.array("mine"))
    flags = dict(aux="see_obj@next,visit_proportion", epochs=2, **SMALL)
    runs = [auxrl.train(demos=file, **flags) for file in ["d.npz", "again.npz"]]
    assert len({(run.directory / "weights.safetensors").read_bytes() for run in runs}) == 1


@pytest.mark.parametrize(
    "name, change, cause",
    [
        ("auxrl", None, "`auxrl demos` did not write it"),
        ("auxrl", lambda text: text.item().replace('"format":1', '"format":2'), "has format 2"),
        ("cells", None, "`cells`: it is missing"),
        ("cells", lambda cells: cells | 255, "a cell is out of range"),
        ("cells", lambda cells: cells.astype(int) - 100, "which is out of range"),
        ("cells", np.asfortranarray, "Fortran's order"),
        ("actions", lambda actions: actions[1:], "`actions`: it has the shape"),
        ("actions", lambda actions: actions + 7, "not a whole number from 0 to 6"),
        ("actions", lambda actions: actions.astype(object), "no little-endian number"),
        ("lengths", lambda lengths: lengths[:0], "holds no episodes"),
        ("mission_rows", lambda rows: rows + 999, "a mission that it lacks"),
        ("rewards", lambda rewards: rewards + np.nan, "a reward is not finite"),
        ("labels/see_obj", lambda labels: labels + 2, "a label of `see_obj` is"),
    ],
)
def test_foreign_and_edited_files_are_refused(arrays, name, change, cause):
    array = arrays.pop(name)
    np.savez("bad.npz", **arrays, **({name: change(array)} if change else {}))
    with pytest.raises(auxrl.Error, match=re.escape(cause)):
        auxrl.train(demos="bad.npz", aux="see_obj", **SMALL)


def test_rdpg_policies_move_between_gymnasiums_pendulum_and_the_built_in_one():
    hosted = auxrl.train("Pendulum-v1", algo="rdpg", frames=1200, warmup=600, workers=0, **SMALL)
    command("train --algo rdpg --env Pendulum-v1 --frames 1200 --warmup 600 --width 8 --eval-episodes 2 --out native")
    assert (hosted.directory / "spaces.json").exists()
    for run in [hosted, "native"]:
        policy, env, total = auxrl.load(run), gym.make("Pendulum-v1"), 0
        observation, _ = env.reset(seed=7)
        for _ in range(200):
            observation, reward, *_ = env.step(policy.act(observation)[0])
            total += reward
        assert auxrl.evaluate(run, episodes=1, seed=7)["return"] == pytest.approx(total, rel=1e-3)


def test_the_tasks_without_velocity_are_built_in():
    run = auxrl.train("CartPoleNoVelocity-v1", aux="velocity", frames=1, **SMALL)
    action, predictions = auxrl.load(run).act(np.zeros(2, np.float32))
    assert action in [0, 1] and predictions["velocity"].shape == (2,)
