"""Exceptions, Ctrl-C and Python's lock."""

import os
import signal
import threading
import time
import traceback
from pathlib import Path

import auxrl
import pytest
from toys import SMALL, Counter, Fragile, Match, curves, weights

LONG = SMALL | dict(frames=640)


def explode():
    raise ZeroDivisionError("the simulator fell over")


def hang(parent=os.getpid()):
    os.kill(parent, signal.SIGINT)
    time.sleep(600)


def assert_resumes(make):
    assert curves("run")["frames"][-1] == 384
    os.remove("broken")
    assert auxrl.train(make, resume="run").summary["frames"] == 640
    assert curves("run")["frames"] == list(range(0, 641, 32))


@pytest.mark.parametrize("workers", [0, 2])
def test_an_exception_arrives_with_its_traceback_and_the_run_resumes(workers):
    Path("broken").touch()
    with pytest.raises(ZeroDivisionError, match="fell over") as caught:
        auxrl.train(lambda: Fragile(explode), out="run", workers=workers, **LONG)
    assert "in explode" in "".join(traceback.format_exception(caught.value))
    assert_resumes(lambda: Fragile(explode))


@pytest.mark.parametrize("workers", [0, 1])
def test_ctrl_c_stops_an_environment_that_hangs(workers):
    Path("broken").touch()
    parent = os.getpid()
    with pytest.raises(KeyboardInterrupt):
        auxrl.train(lambda: Fragile(lambda: hang(parent)), out="run", workers=workers, **LONG)
    assert_resumes(lambda: Fragile(hang))


def test_a_worker_that_dies_is_an_error():
    Path("broken").touch()
    with pytest.raises(ChildProcessError, match="exit status: 7"):
        auxrl.train(lambda: Fragile(lambda: os._exit(7)), out="run", workers=2, **LONG)
    assert_resumes(lambda: Fragile(explode))


def test_python_runs_while_a_built_in_level_trains_and_ctrl_c_saves_it_exactly():
    flags = dict(env="BabyAI-GoToLocalS5N2-v0", width=32, frames=500_000, log_every=1)

    def interrupt():
        while not os.path.exists("run/log.csv"):
            time.sleep(0.001)
        os.kill(os.getpid(), signal.SIGINT)

    threading.Thread(target=interrupt).start()
    with pytest.raises(KeyboardInterrupt):
        auxrl.train(out="run", **flags)
    assert not os.path.exists("run/summary.json")
    assert weights(auxrl.train(resume="run")) == weights(auxrl.train(**flags))


def test_ctrl_c_stops_a_long_evaluation():
    run = auxrl.train("BabyAI-BossLevel-v0", minibatches=1, **SMALL)
    threading.Timer(0.3, os.kill, [os.getpid(), signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        auxrl.evaluate(run, episodes=10**7)


@pytest.mark.parametrize("fault", [ZeroDivisionError, KeyboardInterrupt])
@pytest.mark.parametrize("validation", [0, 1, 2, "final"])
def test_a_validation_that_is_cut_loses_nothing_and_is_repeated(fault, validation):
    begun = []

    class Failing(Match):
        def reset(self, *, seed=None, options=None):
            begun.extend([seed] * (seed == 10**9))
            is_due = seed > 1.5e9 if validation == "final" else seed == 10**9 and len(begun) == validation + 1
            if is_due and os.path.exists("broken"):
                raise fault
            return super().reset(seed=seed)

    # Rollouts of whole episodes, so that a resume drops none under way.
    settings = SMALL | dict(steps=10, frames=400, eval_every=200, eval_spacing=0, workers=0)
    whole = auxrl.train(Failing, **settings)
    begun.clear()
    Path("broken").touch()
    with pytest.raises(fault):
        auxrl.train(Failing, out="run", **settings)
    os.remove("broken")
    resumed = auxrl.train(Failing, resume="run")
    assert curves(resumed)["frames"] == curves(whole)["frames"] and len(curves(resumed)["eval/return"]) == 3
    if validation != 1:
        assert weights(resumed) == weights(whole) and curves(resumed) == curves(whole)


@pytest.mark.parametrize("aux", ["stpe:multiclass4", "step:binary"])
def test_a_false_start_is_not_in_the_way_and_is_kept(aux):
    with pytest.raises(auxrl.Error):
        auxrl.train(Counter, aux=aux, out="run", **LONG)
    Path("run/notes.txt").touch()
    assert auxrl.train(Counter, aux="step:multiclass4", out="run", **LONG).summary["frames"] == 640
    assert aux in Path("run/false-start/config.toml").read_text() and os.path.exists("run/notes.txt")
    with pytest.raises(auxrl.Error, match="already holds a run"):
        auxrl.train(Counter, aux="step:multiclass4", out="run", **LONG)
