//! The tasks that need no label.

use std::collections::BTreeMap;

use auxrl::aux::{Declarations, HeadSpecs, Heads, LabelBatch};
use auxrl::burn::module::Module;
use auxrl::burn::tensor::Device;
use auxrl::nn::{Gradients, Matrix, Weights};
use auxrl::{ActionKind, EnvSpec, Observation, ObservationSpace, Observations, SequenceBatch};
use serde::Deserialize;

use crate::support::{SMALL, Sandbox};

const TASKS: [&str; 4] = ["reward", "next_observation", "next_latent", "inverse_action"];
const ROWS: usize = 8;
const FEATURES: usize = 5;

#[derive(Deserialize)]
struct Case {
    is_discrete: bool,
    loss: f32,
    arrays: BTreeMap<String, Vec<f32>>,
    gradients: BTreeMap<String, Vec<f32>>,
}

impl Case {
    fn batch(&self, space: ObservationSpace, specs: &HeadSpecs) -> SequenceBatch {
        let mut observations = Observations::zeros(space, ROWS);
        for (row, numbers) in self.arrays["observations"].chunks(2).enumerate() {
            observations.set(row, Observation::Vector(numbers.into())).unwrap();
        }
        SequenceBatch {
            steps: 4,
            observations,
            last_actions: (0..ROWS).map(|row| (row != 2).then_some(0)).collect(),
            repeats: Vec::new(),
            hidden_state: Matrix::zeros(2, 0),
            actions: self.arrays["actions"].clone(),
            rewards: self.arrays["rewards"].clone(),
            is_learnt: (0..ROWS).map(|row| row != 5).collect(),
            labels: LabelBatch::from_flat(specs, ROWS, &[]),
            learnt_in_minibatch: ROWS - 1,
        }
    }
}

fn assert_close(got: &[f32], want: &[f32], what: &str) {
    let is_close = |(got, want): (&f32, &f32)| (got - want).abs() < 2e-4 * want.abs().max(1.0);
    assert!(got.len() == want.len() && got.iter().zip(want).all(is_close), "{what}: {got:?}, not {want:?}");
}

#[test]
fn losses_and_gradients_are_pytorchs() {
    for case in serde_json::from_str::<Vec<Case>>(include_str!("../data/label_free.json")).unwrap() {
        let action_kind = if case.is_discrete { ActionKind::Choice } else { ActionKind::Numbers };
        let env = EnvSpec { action_kind, ..EnvSpec::new(ObservationSpace::Vector(2), 3) };
        let text = "reward=0.5,next_observation=2,next_latent=3,inverse_action=1";
        let specs = HeadSpecs::parse(text, Declarations { labels: None, env: Some(&env) }).unwrap();
        let mut heads = Heads::new(&specs, FEATURES, 0).valid();
        let mut weights = Weights::of(&heads);
        for (name, weight) in weights.0.iter_mut().filter(|(name, _)| !name.ends_with("statistics")) {
            weight.values.clone_from(&case.arrays[name]);
        }
        weights.load_into(&mut heads).unwrap();
        let batch = case.batch(env.observation, heads.specs());
        let names = ["features", "observation_features"];
        let inputs = |device: Device| {
            names.map(|name| Matrix::new(case.arrays[name].clone(), ROWS, FEATURES).into_tensor(&device))
        };

        let [features, alone] = inputs(Device::flex().autodiff()).map(|input| input.require_grad());
        let loss = heads.loss_and_metrics(features.clone(), alone.clone(), &batch).0;
        assert_close(Matrix::of(loss.clone()).values(), &[case.loss], "the loss");
        let gradients = loss.backward();
        for (name, input) in names.into_iter().zip([features, alone]) {
            assert_close(Matrix::of(input.grad(&gradients).unwrap()).values(), &case.gradients[name], name);
        }

        let gradients = Gradients::of(&heads, |heads| {
            let [features, alone] = inputs(Device::flex());
            heads.loss_and_metrics(features, alone, &batch).0
        });
        for (place, (name, _)) in auxrl::nn::parameters(&heads).iter().enumerate() {
            assert_close(gradients.get(place).unwrap().values(), &case.gradients[name], name);
        }
    }
}

#[test]
fn every_algorithm_learns_each_task_but_not_its_shuffled_control() {
    let sandbox = Sandbox::new();
    sandbox.run("train --env Pendulum-v1 --frames 1 --eval-episodes 1 --out policy");
    sandbox.run("demos --policy policy --episodes 40 --out d.npz");
    let heads = TASKS.map(|task| format!("{task},{task}@shuffled")).join(",");
    let commands = [
        "train --env Pendulum-v1 --frames 30k",
        "train --env Pendulum-v1 --algo rdpg --frames 5k",
        "imitate --demos d.npz --epochs 30 --batch 4",
    ];
    for (run, command) in commands.iter().enumerate() {
        sandbox.run(&format!("{command} --width 32 --eval-episodes 1 --aux {heads} --out run{run}"));
        let skills = &sandbox.summary(&format!("run{run}"))["skills"];
        for task in TASKS {
            let [real, shuffled] = [task.to_owned(), format!("{task}@shuffled")]
                .map(|head| skills[head]["best"].as_f64().unwrap());
            assert!(real > shuffled + 0.05, "{command}, {task}: {real} against {shuffled}");
        }
    }
}

#[test]
fn tasks_change_nothing_when_detached_and_repeat_on_any_threads() {
    let sandbox = Sandbox::new();
    let train = |flags: &str| sandbox.run(&format!("train {SMALL} --frames 2k --shards 2 {flags}"));
    train("--out none");
    train(&format!("--aux {} --out detached", TASKS.map(|task| format!("{task}@detached")).join(",")));
    let network = |run| sandbox.weights(run, |name| !name.starts_with("aux."));
    assert_eq!(network("detached"), network("none"));
    for threads in [1, 2] {
        train(&format!(
            "--aux {},next_latent@shuffled --threads {threads} --out on{threads}",
            TASKS.join(",")
        ));
    }
    assert_eq!(sandbox.read("on1/weights.safetensors"), sandbox.read("on2/weights.safetensors"));
    assert_ne!(network("on1"), network("none"));
}
