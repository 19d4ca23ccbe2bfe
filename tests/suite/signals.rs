//! Automatic weights, skill, and labels as inputs.

use auxrl::{Config, Env, EnvSpec, Experiment, Kind, Layer, Observation, ObservationSpace, Step, Value};

use crate::support::{SMALL, Sandbox};

#[test]
fn a_constant_label_changes_no_bit_and_useless_labels_are_named() {
    let sandbox = Sandbox::new();
    sandbox.run(&format!(
        "sweep {SMALL} --frames 4k --seeds 1 --arm none= --arm door=--aux=see_door --out study"
    ));
    let network = |arm: &str| {
        sandbox
            .weights(&format!("study/BabyAI-GoToLocalS6N3-v0/{arm}/seed1"), |name| !name.starts_with("aux."))
    };
    assert_eq!(network("door"), network("none"));
    assert!(sandbox.run("compare study").contains("Labels that never varied: see_door (in door)"));
    assert!(sandbox.text("study/report/report.html").contains("Labels that never varied"));

    // Without a learning rate, nothing can be learnt.
    let flags = "--frames 4k --lr 0 --aux see_door,in_front_of_what,in_front_of_what@shuffled";
    let notes =
        String::from_utf8(sandbox.command(&format!("train {SMALL} {flags}")).output().unwrap().stderr)
            .unwrap();
    assert!(
        notes.contains("`see_door` never varied") && notes.contains("`in_front_of_what` could not be learnt"),
        "{notes}"
    );
    assert!(!notes.contains("@shuffled` could not"), "{notes}");
}

#[test]
fn a_useful_label_gets_far_more_weight_than_noise() {
    let sandbox = Sandbox::new();
    sandbox.run("train --env BabyAI-GoToLocal-v0 --frames 60k --log-every 1 --eval-episodes 1 --aux expert_action,expert_action@shuffled --out run");
    let log = sandbox.log("run");
    let last = |tag: &str| log[&format!("aux/expert_action{tag}")].last().unwrap().1;
    assert!(last("/skill") > 0.25 && last("@shuffled/skill") < 0.01);
    assert!(last("/grad_share") > 1.0 && last("@shuffled/grad_share") < 0.2);
}

#[test]
fn a_stored_runs_unweighted_heads_keep_a_coefficient_of_one() {
    let stored = Config::of_run(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/run-format-1")).unwrap();
    assert_eq!(stored.aux, "see_obj=1,explored:continuous=1");
    assert_eq!(
        Config::from_toml(&Config { aux: "see_obj".into(), ..stored }.to_toml()).unwrap().aux,
        "see_obj"
    );
}

/// One step. The observation shows nothing. The action must have the sign of the label `side`, and `luck` is added to the reward.
#[derive(Default)]
struct Guess {
    seed: u64,
    is_continuous: bool,
    /// Gives each label's opposite.
    lies: bool,
}

impl Guess {
    fn bit(&self, name: &str) -> bool {
        use rand::RngExt;
        auxrl::seeds::stream(self.seed, name, &[]).random()
    }
}

impl Env for Guess {
    fn spec(&self) -> EnvSpec {
        let spec = match self.is_continuous {
            true => EnvSpec {
                action_kind: auxrl::ActionKind::Numbers,
                ..EnvSpec::new(ObservationSpace::Vector(1), 1)
            },
            false => EnvSpec::new(ObservationSpace::Vector(1), 2),
        };
        spec.with_label("side", Kind::Binary).with_array_label("luck", Kind::Continuous(1), &[2])
    }

    fn reset(&mut self, seed: u64) {
        self.seed = seed;
    }

    fn step(&mut self, action: usize) -> Step {
        self.act(&[action as f32])
    }

    fn act(&mut self, action: &[f32]) -> Step {
        let signed = if self.is_continuous { action[0] } else { 2.0 * action[0] - 1.0 };
        let luck = if self.bit("luck") { 3.0 } else { -3.0 };
        Step {
            reward: luck + if self.bit("side") { signed } else { -signed },
            terminated: true,
            truncated: false,
        }
    }

    fn observe(&self) -> Observation<'_> {
        Observation::Vector(vec![1.0])
    }

    fn label(&self, name: &str) -> Value {
        let bit = self.bit(name) != self.lies;
        if name == "side" { bit.into() } else { vec![500.0 + 100.0 * f32::from(bit), f32::NAN].into() }
    }
}

#[test]
fn a_privileged_critic_knows_labels_that_no_action_depends_on_and_an_oracle_acts_on_them() {
    let sandbox = Sandbox::new();
    for (algo, frames, critic_loss) in
        [("ppo", "200k", "ppo/value_loss"), ("rdpg", "12k", "rdpg/critic_loss")]
    {
        let experiment = |lies| {
            Experiment::new("Guess", move || Guess {
                is_continuous: algo == "rdpg",
                lies,
                ..Guess::default()
            })
        };
        let train = |key: &str, labels: &str| {
            let run = format!("{algo}-{key}");
            let out = sandbox.path(&run);
            let settings = [
                ("algo", algo),
                ("frames", frames),
                ("width", "16"),
                ("out", out.to_str().unwrap()),
                (key, labels),
            ];
            let summary =
                experiment(false).train(&experiment(false).config(Layer::of(&settings)).unwrap()).unwrap();
            assert_eq!(summary.oracle, key == "oracle");
            let returns = [false, true]
                .map(|lies| experiment(lies).evaluate(&out, 0..200, None).unwrap().overall().total_reward);
            (sandbox.log(&run)[critic_loss].last().unwrap().1, returns[0] - returns[1])
        };
        let (plain_loss, _) = train("aux", "");
        // Luck is nine tenths of the reward's variance.
        let (privileged_loss, cost_of_lies) = train("privileged_critic", "luck,side");
        assert!(privileged_loss < 0.3 * plain_loss, "{algo}: {privileged_loss} against {plain_loss}");
        assert_eq!(cost_of_lies, 0.0);
        let (_, cost_of_lies) = train("oracle", "side");
        assert!(cost_of_lies > 1.5, "{algo}: {cost_of_lies}");
    }
}

#[test]
fn an_oracle_is_named_as_such_wherever_it_is_shown() {
    let sandbox = Sandbox::new();
    sandbox.run(&format!(
        "sweep {SMALL} --frames 256 --seeds 1 --arm none= --arm upper=--oracle=target_cell --out study"
    ));
    assert!(sandbox.run("compare study").contains("upper (oracle)"));
    assert!(sandbox.train("--frames 256 --oracle target_cell --out run").contains("as an oracle"));
    assert!(sandbox.run("eval run --episodes 5").contains("as an oracle"));
    sandbox.run("render run");
    sandbox.refuses("probe run --aux see_obj", "is an oracle");
    sandbox.refuses("train --init run --oracle see_obj", "keep its oracle");
}

#[test]
fn mistaken_inputs_are_named() {
    let sandbox = Sandbox::new();
    for (flags, cause) in [
        ("--privileged-critic targt_cell", "target_cell"),
        ("--privileged-critic bot_action", "known only once the action is taken"),
        ("--privileged-critic see_obj=2", "has no weight"),
        ("--oracle see_obj@next", "cannot have `@next`"),
        ("--aux next_latent@next", "cannot have `@next`"),
        ("--aux see_obj:binary[0]", "write a shape"),
    ] {
        sandbox.refuses(&format!("train {SMALL} {flags}"), cause);
    }
}

#[test]
fn an_oracles_label_is_not_drowned_by_a_large_observation() {
    let sandbox = Sandbox::new();
    sandbox.run(
        "train --env BabyAI-GoToLocal-v0 --frames 60k --eval-episodes 200 --oracle expert_action --out run",
    );
    // The label is the answer. Without it, about half of the episodes are solved by then.
    assert!(sandbox.summary("run")["success"].as_f64().unwrap() > 0.9);
}
