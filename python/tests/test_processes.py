"""Signals, workers and their children, and forks. Each case runs in a process of its own."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import auxrl
import gymnasium as gym
import pytest
from toys import COMMAND, SMALL, Counter, Fragile, curves

ENDLESS = SMALL | dict(frames=10**9, checkpoint_every=10**9, eval_every=10**9)


@pytest.fixture(autouse=True)
def with_the_tests_modules(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parent))


@pytest.fixture
def start():
    started = []

    def start(*arguments):
        started.append(subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.wait()


def script(start, code):
    return start(sys.executable, "-c", f"from test_processes import *\n{code}")


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, "it has hung"
        time.sleep(0.01)


def is_alive(process):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(process)], capture_output=True, text=True).stdout
    return state.strip()[:1] not in ["", "Z"]


def announce(process):
    Path(f"process-{process}").touch()


def announced():
    return [int(path.name.split("-")[1]) for path in Path().glob("process-*")]


def stick():
    """Holds Python's lock for as long as it lasts, as a simulator's own code can."""
    announce(os.getpid())
    sum(range(10**13))


def doze():
    announce(os.getpid())
    time.sleep(600)


gym.register("Dozing-v0", lambda: Fragile(doze))
FLAGS = "--env gym:test_processes:Dozing-v0 --envs 4 --steps 8 --width 16 --frames 640 --eval-episodes 2 --log-every 1"


def assert_saved_at_384(process, run="run"):
    messages = process.communicate(timeout=60)[1]
    assert process.returncode == 130 and "stopped and saved" in messages, messages
    os.remove("broken")
    resumed = subprocess.run([COMMAND, "train", "--resume", run], capture_output=True, text=True)
    assert "at 384 frames" in resumed.stderr and curves(run)["frames"] == list(range(0, 641, 32))
    wait_until(lambda: not any(map(is_alive, announced())))


@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP", "SIGUSR1"])
def test_a_signal_to_a_script_saves_its_run(start, name):
    Path("broken").touch()
    settings = SMALL | dict(frames=640, workers=0, out="run")
    train = f"auxrl.train('gym:test_processes:Dozing-v0', **{settings})"
    process = script(start, f"signal.signal(signal.{name}, signal.SIG_DFL); {train}")
    wait_until(announced)
    process.send_signal(getattr(signal, name))
    assert_saved_at_384(process)


def test_sigterm_saves_a_script_on_a_built_in_level(start):
    process = script(start, "auxrl.train('BabyAI-GoToLocalS5N2-v0', out='run', minibatches=1, **ENDLESS)")
    wait_until(lambda: os.path.exists("run/log.csv") and Path("run/log.csv").read_text().count("\n") > 3)
    process.terminate()
    messages = process.communicate(timeout=60)[1]
    assert process.returncode == 130 and f"saved at {curves('run')['frames'][-1]:.0f} frames" in messages


@pytest.mark.parametrize("workers", [0, 2])
def test_sigterm_to_the_command_and_its_workers_saves(start, workers):
    Path("broken").touch()
    process = start(COMMAND, "train", *FLAGS.split(), f"--workers={workers}", "--out=run")
    wait_until(lambda: len(announced()) == max(workers, 1))
    for each in dict.fromkeys([*announced(), process.pid]):
        os.kill(each, signal.SIGTERM)
    assert_saved_at_384(process)


def test_sigterm_stops_a_sweep_whose_worker_hangs(start):
    Path("broken").touch()
    process = start(COMMAND, "sweep", *FLAGS.split(), "--workers=1", "--seeds=1", "--out=study")
    wait_until(announced)
    process.terminate()
    assert_saved_at_384(process, next(Path("study").glob("*/*/seed1")))


def test_a_stuck_worker_ends_when_its_parent_is_killed(start):
    Path("broken").touch()
    process = script(start, "auxrl.train(lambda: Fragile(stick), workers=1, **ENDLESS)")
    wait_until(announced)
    process.kill()
    wait_until(lambda: not any(map(is_alive, announced())))


def test_a_workers_child_may_read_standard_input():
    def start_reader():
        announce(subprocess.Popen(["sh", "-c", "cat > /dev/null; sleep 600"]).pid)

    Path("broken").touch()
    assert auxrl.train(lambda: Fragile(start_reader), workers=2, **SMALL | dict(frames=640)).summary["frames"] == 640
    assert len(announced()) == 4
    wait_until(lambda: not any(map(is_alive, announced())))


def test_a_worker_that_crashes_beside_its_child_is_an_error_that_leaves_no_process():
    def crash():
        if child := os.fork():
            announce(child)
            os._exit(7)
        time.sleep(600)

    Path("broken").touch()
    with pytest.raises(ChildProcessError, match="exit status: 7"):
        auxrl.train(lambda: Fragile(crash), workers=1, **ENDLESS)
    wait_until(lambda: not any(map(is_alive, announced())))


def use_everything():
    envs = auxrl.make_vec("BabyAI-GoToLocal-v0", 1024)
    observations, _ = envs.reset(seed=0)
    envs.step([0] * 1024)
    run = auxrl.train("BabyAI-GoToLocal-v0", frames=4096, eval_episodes=300, aux="see_obj")
    auxrl.load(run).act_batch(observations, [True] * 1024)
    auxrl.evaluate(run, episodes=300)
    run = auxrl.train(Counter, envs=512, steps=4, width=256, frames=2048, aux="step:multiclass3")
    auxrl.load(run).act_batch([[0]] * 4096, [True] * 4096)
    auxrl.evaluate(run, Counter)


def test_everything_works_in_a_forked_child(start):
    code = "use_everything()\nif os.fork() == 0: signal.alarm(50); use_everything()\nelse: sys.exit(os.wait()[1] != 0)"
    process = script(start, code)
    messages = process.communicate(timeout=100)[1]
    assert process.returncode == 0, messages
