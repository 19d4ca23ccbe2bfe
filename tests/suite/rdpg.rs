use auxrl::envs::{ControlEnv, ControlTask};
use auxrl::{ActionKind, Env, EnvSpec, Experiment, Kind, Layer, Observation, ObservationSpace, Step, Value};

use crate::support::{Sandbox, assert_same_run, wait_until};

const SMALL: &str = "train --algo rdpg --env PendulumNoVelocity-v1 --width 8 --batch 5 --steps 7 --minibatches 2 \
                     --warmup 100 --replay-frames 900 --eval-episodes 2";

#[test]
fn the_control_tasks_follow_gymnasium() {
    #[derive(serde::Deserialize)]
    struct Case {
        id: String,
        seed: u64,
        actions: Vec<f32>,
        observations: Vec<Vec<f32>>,
        total: f32,
        ends: [bool; 2],
    }
    for case in serde_json::from_str::<Vec<Case>>(include_str!("../data/control.json")).unwrap() {
        let hidden: &[usize] = if case.id == "Pendulum-v1" { &[2] } else { &[1, 3] };
        let mut envs = [case.id.clone(), case.id.replace("-v", "NoVelocity-v")]
            .map(|id| ControlEnv::new(ControlTask::find(&id).unwrap()));
        envs.iter_mut().for_each(|env| env.reset(case.seed));
        let mut wanted = case.observations.iter();
        let mut total = 0.0;
        let mut last = Step::default();
        let mut check = |envs: &[ControlEnv; 2]| {
            let [all, shown] = envs.each_ref().map(|env| match env.observe() {
                Observation::Mixed { numbers, .. } => numbers,
                other => panic!("{other:?}"),
            });
            all.iter()
                .zip(wanted.next().unwrap())
                .for_each(|(got, want)| assert!((got - want).abs() < 2e-6, "{}", case.id));
            let part = |is_hidden| {
                (0..all.len())
                    .filter(|index| hidden.contains(index) == is_hidden)
                    .map(|index| all[index])
                    .collect()
            };
            assert_eq!(
                (shown.to_vec(), envs[1].label("velocity")),
                (part(false), Value::Numbers(part(true)))
            );
        };
        for (step, &action) in case.actions.iter().enumerate() {
            assert!(!last.ends_episode());
            if step % 10 == 0 {
                check(&envs);
            }
            [last, _] = envs.each_mut().map(|env| env.act(&[action]));
            total += last.reward;
        }
        check(&envs);
        assert!([last.terminated, last.truncated] == case.ends && (total / case.total - 1.0).abs() < 1e-5);
    }
}

#[test]
fn a_balanced_pole_meets_the_time_limit_after_500_steps() {
    let mut env = ControlEnv::new(ControlTask::find("CartPole-v1").unwrap());
    for step in 1..=500 {
        let Observation::Mixed { numbers: &[place, speed, angle, rate], .. } = env.observe() else {
            panic!()
        };
        let result = env.step(usize::from(0.02 * place + 0.1 * speed + angle + 0.3 * rate > 0.0));
        assert_eq!(result, Step { reward: 1.0, terminated: false, truncated: step == 500 });
    }
}

/// Shows a number at step 0 only. The last action earns more the nearer it is to that number.
#[derive(Default)]
struct Echo {
    cue: f32,
    step: usize,
}

impl Env for Echo {
    fn spec(&self) -> EnvSpec {
        let spec = EnvSpec::new(ObservationSpace::Vector(2), 1).with_label("cue", Kind::Continuous(1));
        EnvSpec { action_kind: ActionKind::Numbers, ..spec }
    }

    fn reset(&mut self, seed: u64) {
        *self = Self { cue: if seed.is_multiple_of(2) { 0.5 } else { -0.5 }, step: 0 };
    }

    fn step(&mut self, _: usize) -> Step {
        unreachable!("its action is a number")
    }

    fn act(&mut self, action: &[f32]) -> Step {
        self.step += 1;
        let terminated = self.step == 3;
        Step { reward: -f32::from(terminated) * (action[0] - self.cue).powi(2), terminated, truncated: false }
    }

    fn observe(&self) -> Observation<'_> {
        Observation::Vector(vec![if self.step == 0 { self.cue } else { 0.0 }, self.step as f32])
    }

    fn label(&self, _: &str) -> Value {
        self.cue.into()
    }
}

#[test]
fn it_learns_what_needs_memory_only_with_memory() {
    let sandbox = Sandbox::new();
    let experiment = Experiment::new("Echo", Echo::default);
    let trained = |core: &str| {
        let out = sandbox.path(core).display().to_string();
        let settings = [
            ("algo", "rdpg"),
            ("aux", "cue"),
            ("frames", "4k"),
            ("warmup", "500"),
            ("width", "16"),
            ("steps", "8"),
        ];
        let settings = Layer::of(&settings).under(Layer::of(&[("core", core), ("out", &out)]));
        let summary = experiment.train(&experiment.config(settings).unwrap()).unwrap();
        (summary.mean_return, sandbox.log(core)["aux/cue/r2"].last().unwrap().1)
    };
    let with = trained("gru");
    let without = trained("none");
    // Without the cue, no action costs less than a quarter on average, and a head knows it on a third of the frames.
    assert!(
        with.0 > -0.03 && with.1 > 0.9 && without.0 <= -0.25 + 1e-6 && without.1 < 0.5,
        "{with:?} {without:?}"
    );
}

#[test]
fn threads_and_kills_change_nothing() {
    let sandbox = Sandbox::new();
    let schedule = "--log-every 100 --eval-every 1500 --checkpoint-every 450 --frames 9k --shards 3";
    let ppo = "train --env PendulumNoVelocity-v1 --width 8 --envs 4 --steps 7 --eval-episodes 2";
    for (run, command) in [("rdpg", SMALL), ("ppo", ppo)] {
        let flags = format!("{command} {schedule} --aux velocity=auto,velocity@next");
        sandbox.run(&format!("{flags} --threads 1 --out whole-{run}"));
        let first = sandbox.spawn(&format!("{flags} --out {run}"));
        wait_until(|| sandbox.path(run).join("config.toml").exists());
        drop(first);
        for kill in 1..=4 {
            let _running = sandbox.spawn(&format!("train --resume {run} --threads {kill}"));
            sandbox.await_rows(run, 14 * kill);
        }
        sandbox.run(&format!("train --resume {run}"));
        assert_same_run(&sandbox, run, &format!("whole-{run}"));
    }
}

#[test]
fn a_head_at_coefficient_zero_changes_nothing_else() {
    let sandbox = Sandbox::new();
    let trained = |run: &str, heads: &str| {
        sandbox.run(&format!("{SMALL} --frames 1500 --aux={heads} --out {run}"));
        sandbox.weights(run, |name| !name.starts_with("aux."))
    };
    let none = trained("none", "");
    assert!(
        none == trained("zeros", "velocity=0,velocity@next@detached")
            && none != trained("tiny", "velocity=0.01")
    );
}

#[test]
fn the_original_preset_has_its_sizes_and_a_run_can_start_from_another() {
    let sandbox = Sandbox::new();
    sandbox.run("train --preset original --env Pendulum-v1 --frames 1 --eval-episodes 1 --out run");
    let config = auxrl::Config::of_run(sandbox.path("run")).unwrap();
    assert_eq!((config.width, config.lr, config.rdpg.tau, config.rdpg.l2), (300, 1e-3, 1e-3, 0.01));
    let outputs =
        sandbox.weights("run", |name| ["actor_critic.weight", "critic.value.weight"].contains(&name));
    for bytes in outputs.values() {
        let largest =
            bytes.as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes).abs()).fold(0.0, f32::max);
        assert!((2.9e-3..=3e-3).contains(&largest) && outputs.len() == 2);
    }
    sandbox.run("train --algo rdpg --init run --seed 2 --frames 1 --eval-episodes 1 --out next");
    let learnt = |run| sandbox.weights(run, |name| !name.ends_with("statistics"));
    assert!(learnt("next") == learnt("run"));
    for (flags, cause) in [
        ("--init run", "only rdpg"),
        ("--algo rdpg --env CartPole-v1", "actions that are numbers"),
        ("--algo rdpg --env Pendulum-v1 --steps 3", "must exceed burn_in"),
        ("--algo rdpg --env Pendulum-v1 --replay-frames 10", "must hold a rollout"),
        ("--algo rdpg --env Pendulum-v1 --replay-frames 1e12", "lower replay_frames"),
        ("--env Pendulum-v1 --tau 0.1", "`tau` is not a setting of ppo"),
        ("--env Pendulum-v1,CartPole-v1", "is a control task"),
        ("--env Pendulum-v0", "current version, Pendulum-v1"),
    ] {
        sandbox.refuses(&format!("train {flags} --out bad"), cause);
    }
}
