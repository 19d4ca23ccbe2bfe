import json
import shutil
from pathlib import Path

import auxrl
import numpy as np
import pytest
import toys
from toys import command, curves

SMALL = "--envs 4 --steps 8 --width 16 --frames 64 --eval-episodes 2"


@pytest.fixture(autouse=True)
def with_a_module_of_environments(in_a_new_directory):
    shutil.copy(toys.__file__, "mine.py")


def test_train_and_eval_take_an_environment_of_the_users_module():
    assert "Return 3.000" in command(f"train --env gym:mine:Counter-v0 --aux step:multiclass3 {SMALL} --out run")
    assert json.loads(command("eval run --episodes 7 --json"))["return"] == 3
    assert "other spaces" in command("eval run --env gym:CartPole-v1", 1)
    assert "gym:MODULE:Counter-v0" in command("train --env gym:Counter-v0", 1)


def test_an_exception_is_shown_with_its_traceback():
    message = command(f"train --env gym:mine:Broken-v0 {SMALL}", 1)
    assert "mine.py" in message and "ZeroDivisionError" in message and "panic" not in message


def test_a_sweep_is_compared_by_its_returns():
    command(f"sweep --env gym:Pendulum-v1 --arm a= --arm b=--lr=0 --seeds 2 {SMALL} --out study")
    result = json.loads(command("compare study --json"))
    runs = [run for arm in result["arms"] for run in arm["seeds"]]
    returns = [json.loads(Path(run["path"], "summary.json").read_text())["return"] for run in runs]
    assert result["score"] == "return" and [run["final_success"] for run in runs] == pytest.approx(returns)
    # Each curve is a straight line from the untrained policy's return.
    assert [run["auc"] for run in runs] == pytest.approx([np.mean(curves(run["path"])["eval/return"]) for run in runs])
    assert "Final return" in command("compare study") and list(Path("study/report").glob("*_return.svg"))


def test_a_python_environments_policy_can_be_recorded_probed_and_imitated():
    # Under its own name, so that this process and the command both find the module.
    shutil.copy(toys.__file__, ".")
    command(f"train --env gym:toys:Counter-v0 {SMALL} --out run")
    command("demos --policy run --labels step:multiclass3 --episodes 20 --out d.npz")
    demos = np.load("d.npz")
    assert demos["labels/step"].tolist() == [0, 1, 2] * 20 and demos["last_labels/step"].tolist() == [-1] * 20
    refusal = command("demos --policy run --labels step:binary --episodes 1M --out e.npz", 1)
    assert "`step` is 2, where binary takes 0 or 1" in refusal
    copy = auxrl.train(demos="d.npz", aux="step:multiclass3", epochs=1, workers=0, width=8, eval_episodes=2)
    assert copy.summary["frames"] > 0
    command("imitate --demos d.npz --aux step:multiclass3 --epochs 1 --width 8 --eval-episodes 2 --out copy")
    assert json.loads(command("eval copy --episodes 2 --json"))["return"] == 3
    assert json.loads(command("probe run --aux step:multiclass3 --episodes 100 --json"))["heads"][0]["policy"] == 1


def test_a_sweeps_misspelt_arm_can_be_corrected():
    sweep = f"sweep --env gym:mine:Counter-v0 --seeds 1 {SMALL} --out study --arm head=--aux="
    assert "never arrived" in command(sweep + "stpe:multiclass3", 1)
    assert "1 of 1 runs are finished" in command(sweep + "step:multiclass3")


def test_a_run_whose_label_overflows_its_metrics_is_compared():
    auxrl.train(lambda: toys.Counter(lambda step: {"far": 1e30 * step}), aux="far:continuous", out="run", **toys.SMALL)
    assert np.inf in curves("run")["aux/far/l2"]
    assert json.loads(command("compare run --json"))["arms"][0]["runs"] == 1
