//! Stopping in a validation or by any signal, and going on with what is left.

use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use auxrl::{Config, Env, EnvSpec, Experiment, Interrupted, Observation, ObservationSpace, Step, seeds};

use crate::support::{Running, SMALL, Sandbox, assert_same_run, signal, wait_until};

/// Five steps, which pay `reward` for action 1. It tells `on_reset` each seed.
struct Lever {
    reward: f32,
    steps: usize,
    on_reset: Arc<dyn Fn(u64) + Send + Sync>,
}

impl Env for Lever {
    fn spec(&self) -> EnvSpec {
        EnvSpec::new(ObservationSpace::Vector(1), 2)
    }

    fn reset(&mut self, seed: u64) {
        self.steps = 0;
        (self.on_reset)(seed);
    }

    fn step(&mut self, action: usize) -> Step {
        self.steps += 1;
        Step { reward: self.reward * action as f32, terminated: self.steps == 5, truncated: false }
    }

    fn observe(&self) -> Observation<'_> {
        Observation::Vector(vec![self.steps as f32])
    }
}

fn lever(reward: f32, on_reset: impl Fn(u64) + Send + Sync + 'static) -> Experiment<'static> {
    let on_reset = Arc::new(on_reset);
    Experiment::new("Lever", move || Lever { reward, steps: 0, on_reset: on_reset.clone() })
}

fn config(sandbox: &Sandbox, run: &str) -> Config {
    let out = Some(sandbox.path(run));
    Config {
        out,
        envs: 8,
        width: 8,
        frames: Some(512),
        eval_every: 256,
        eval_episodes: 20,
        ..Config::default()
    }
}

#[test]
fn a_stop_in_any_validation_loses_nothing_and_the_resume_repeats_it() {
    let sandbox = Sandbox::new();
    lever(1.0, |_| {}).train(&config(&sandbox, "whole")).unwrap();
    // The fourth is the final evaluation.
    for (scoring, frames) in [0, 256, 512, 512].into_iter().enumerate() {
        let run = scoring.to_string();
        let stop = Arc::new(AtomicBool::new(false));
        let flag = stop.clone();
        let begun = AtomicUsize::new(0);
        let stopping = lever(1.0, move |seed| {
            if [seeds::VALIDATION, seeds::FINAL + 10_000].contains(&seed)
                && begun.fetch_add(1, Relaxed) == scoring
            {
                flag.store(true, Relaxed);
            }
        });
        let error = stopping.stop_on(stop).train(&config(&sandbox, &run)).unwrap_err();
        assert_eq!(error.downcast_ref::<Interrupted>().unwrap().frames, frames);
        lever(1.0, |_| {}).resume(sandbox.path(&run), None).unwrap();
        assert_same_run(&sandbox, &run, "whole");
    }
}

#[test]
fn a_resume_refuses_another_environment_of_the_same_name() {
    let sandbox = Sandbox::new();
    lever(1.0, |_| {}).train(&config(&sandbox, "run")).unwrap();
    let error = lever(2.0, |_| {}).resume(sandbox.path("run"), None).unwrap_err();
    assert!(error.to_string().contains("other observations or rewards"), "{error}");
}

#[test]
fn a_hangup_or_a_schedulers_warning_saves_unless_it_is_ignored() {
    let sandbox = Sandbox::new();
    let flags = format!("train {SMALL} --frames 1G --log-every 1");
    for name in ["USR1", "USR2", "XCPU"] {
        let mut running =
            sandbox.command(&format!("{flags} --out {name}")).stderr(Stdio::null()).spawn().unwrap();
        sandbox.await_rows(name, 2);
        signal(running.id(), name);
        assert_eq!(running.wait().unwrap().code(), Some(130), "{name}");
    }
    let mut nohup = Command::new("sh");
    nohup.args(["-c", &format!("trap '' HUP; exec \"$0\" {flags} --out nohup"), env!("CARGO_BIN_EXE_auxrl")]);
    let running = Running(nohup.current_dir(sandbox.path("")).stderr(Stdio::null()).spawn().unwrap());
    sandbox.await_rows("nohup", 2);
    signal(running.0.id(), "HUP");
    let rows = || sandbox.text("nohup/log.csv").lines().count();
    let before = rows();
    wait_until(|| rows() > before + 200);
}

#[test]
fn a_resume_goes_on_without_the_rows_that_are_missing_and_says_so() {
    let sandbox = Sandbox::new();
    for (run, kept) in [("deleted", None), ("empty", Some(0)), ("cut", Some(2))] {
        let mut running = sandbox.command(&format!("train {SMALL} --frames 200k --log-every 1 --out {run}"));
        let mut running = running.stderr(Stdio::null()).spawn().unwrap();
        sandbox.await_rows(run, 4);
        signal(running.id(), "TERM");
        assert_eq!(running.wait().unwrap().code(), Some(130));
        let log = format!("{run}/log.csv");
        match kept {
            Some(lines) => {
                sandbox.write(&log, sandbox.text(&log).split_inclusive('\n').take(lines).collect::<String>())
            }
            None => std::fs::remove_file(sandbox.path(&log)).unwrap(),
        }
        let output = sandbox.command(&format!("train --resume {run}")).output().unwrap();
        let messages = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success() && messages.contains("frames are missing"), "{messages}");
        assert_eq!(sandbox.log(run)["eval/success_rate"].last().unwrap().0, 200_064);
    }
}
