//! Asynchronous learners on threads, and the normalisers that they share.

use std::sync::Arc;
use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;

use auxrl::{Config, Env, EnvSpec, Experiment, Observation, Step};

use crate::support::{SMALL, Sandbox, signal};
use crate::toys::Cue;

const PENDULUM: &str =
    "--env PendulumNoVelocity-v1 --aux velocity --width 8 --envs 6 --steps 10 --eval-episodes 1";

#[test]
fn learners_train_one_policy_and_log_their_time_and_staleness() {
    let sandbox = Sandbox::new();
    let flags =
        "--env BabyAI-GoToRedBallNoDists-v0 --aux expert_action --width 32 --frames 200k --eval-episodes 200";
    sandbox.run(&format!("train {flags} --learners 3 --out run"));
    let summary = sandbox.summary("run");
    let log = sandbox.log("run");
    assert!(summary["success"].as_f64().unwrap() > 0.9, "{summary}");
    let last = |tag: &str| log[tag].last().unwrap().1;
    for (learner, part) in
        (0..3).flat_map(|learner| ["stepping", "learning", "waiting"].map(|part| (learner, part)))
    {
        assert!(last(&format!("time/learner{learner}/{part}")) > 0.0);
    }
    assert!(log["server/max_staleness"].iter().any(|point| point.1 > 0.0));
    assert_eq!(sandbox.events("run"), log);
}

#[test]
fn every_gradient_is_applied_or_dropped_and_normalisers_count_every_frame() {
    let sandbox = Sandbox::new();
    for (algo, flags, gradients) in [("ppo", "--epochs 1", 1.0), ("rdpg", "--warmup 0 --batch 2", 2.0)] {
        let learners = "--learners 3 --max-staleness 0 --minibatches 6 --frames 30k";
        sandbox.run(&format!("train --algo {algo} {PENDULUM} {flags} {learners} --out {algo}"));
        let [applied, dropped] =
            ["applied", "dropped"].map(|of| sandbox.log(algo)[&format!("server/{of}")].last().unwrap().1);
        // Each 60 frames are followed by six minibatches.
        assert!(
            applied > 0.0 && dropped > 0.0 && applied + dropped == 3000.0 * gradients,
            "{applied} {dropped}"
        );
        let normalizers = sandbox.numbers(algo, |name| name.ends_with(".statistics"));
        assert_eq!(normalizers.len(), 2 + gradients as usize);
        normalizers.values().for_each(|moments| assert_eq!(moments[0], 30_000.0));
        // The squares of a cosine and a sine add up to 1.
        let [_, _, cosine, sine, cosine_deviation, sine_deviation] =
            normalizers["network.encoder.mixed.measures.statistics"][..]
        else {
            panic!()
        };
        assert!(
            ([cosine, sine, cosine_deviation, sine_deviation].iter().map(|part| part * part).sum::<f32>()
                - 1.0)
                .abs()
                < 1e-5
        );
    }
}

#[test]
fn normalisers_are_loaded_with_the_model_or_alone() {
    let sandbox = Sandbox::new();
    sandbox.run(&format!("train {PENDULUM} --frames 600 --out first"));
    std::fs::copy(sandbox.path("first/normalizers.safetensors"), sandbox.path("kept")).unwrap();
    for (run, flags) in [
        ("model", "--init first"),
        ("alone", "--normalizers kept"),
        ("shared", "--normalizers first --learners 2"),
    ] {
        sandbox.run(&format!("train {PENDULUM} {flags} --lr 0 --seed 2 --frames 60 --out {run}"));
        let counts = sandbox
            .numbers(run, |name| name.ends_with(".statistics"))
            .into_values()
            .map(|moments| moments[0]);
        assert_eq!(counts.collect::<Vec<_>>(), [660.0; 3]);
        let policy = |run| sandbox.weights(run, |name| name == "actor_critic.weight");
        assert_eq!(policy(run) == policy("first"), run == "model");
    }
    sandbox.refuses("train --env Pendulum-v1 --normalizers kept --out bad", "do not fit");
    sandbox.refuses(&format!("train {SMALL} --normalizers kept --out bad"), "none of this run's normalisers");
    sandbox.refuses(&format!("train {SMALL} --learners 17 --out bad"), "cannot exceed envs");
}

#[test]
fn a_stopped_run_of_learners_goes_on_from_where_it_was() {
    let sandbox = Sandbox::new();
    let mut running = sandbox
        .spawn(&format!("train --algo rdpg {PENDULUM} --learners 2 --log-every 60 --frames 1G --out run"));
    sandbox.await_rows("run", 60);
    signal(running.0.id(), "TERM");
    assert_eq!(running.0.wait().unwrap().code(), Some(130));
    let before = sandbox.log("run");
    let _resumed = sandbox.spawn("train --resume run");
    sandbox.await_rows("run", before["server/applied"].len() + 3);
    for tag in ["server/applied", "time/learner1/learning", "train/episodes"] {
        let after = &sandbox.log("run")[tag];
        assert!(
            after.starts_with(&before[tag]) && after.is_sorted_by(|point, next| point.1 <= next.1),
            "{tag}"
        );
    }
}

/// Panics once, when all of its kind together have taken some steps.
struct Fuse(Cue, Arc<AtomicI64>);

impl Env for Fuse {
    fn spec(&self) -> EnvSpec {
        self.0.spec()
    }

    fn reset(&mut self, seed: u64) {
        self.0.reset(seed);
    }

    fn step(&mut self, action: usize) -> Step {
        assert!(self.1.fetch_sub(1, Relaxed) != 0, "the fuse blew");
        self.0.step(action)
    }

    fn observe(&self) -> Observation<'_> {
        self.0.observe()
    }
}

#[test]
fn a_learner_that_panics_ends_the_run_with_its_error_and_a_good_checkpoint() {
    let sandbox = Sandbox::new();
    let steps = Arc::new(AtomicI64::new(150_000));
    let experiment = Experiment::new("Fuse", || Fuse(Cue::default(), steps.clone()));
    let sizes = Config { width: 16, envs: 32, frames: Some(200_000), learners: 4, ..Config::default() };
    let config =
        Config { eval_every: 1 << 30, checkpoint_every: 2000, out: Some(sandbox.path("run")), ..sizes };
    let error = format!("{:#}", experiment.train(&config).unwrap_err());
    assert!(
        error.contains("failed: it panicked: the fuse blew") && !error.contains("checkpoint is at 0"),
        "{error}"
    );
    assert_eq!(experiment.resume(sandbox.path("run"), None).unwrap().success, 1.0);
}
