//! Losses, tasks and parts of a user's own, in every algorithm.

use std::collections::BTreeMap;

use auxrl::burn::module::{Module, Param};
use auxrl::burn::nn::{Linear, LinearConfig};
use auxrl::burn::tensor::activation::{relu, sigmoid};
use auxrl::burn::tensor::{Device, Tensor};
use auxrl::nn::Matrix;
use auxrl::nn::distributions::Gaussian;
use auxrl::ppo::{Coefficients, Frame, LossInput};
use auxrl::{
    ActionDistribution, AuxTask, Config, Experiment, Layer, Loss, Means, ObservationEncoder, Observations,
    PartContext, Recording, RecurrentCell, SequenceBatch, TaskLoss, ValueHead, burn, seeds,
};

use crate::support::{Sandbox, assert_same_run};
use crate::toys::Cue;

#[allow(dead_code)]
#[path = "../../examples/action_conditioned_head.rs"]
mod action_conditioned_head;
#[allow(dead_code)]
#[path = "../../examples/clipped_value_loss.rs"]
mod clipped_value_loss;
#[allow(dead_code)]
#[path = "../../examples/contrastive_task.rs"]
mod contrastive_task;
#[allow(dead_code)]
#[path = "../../examples/own_encoder.rs"]
mod own_encoder;

#[test]
fn the_examples_learn() {
    let sandbox = Sandbox::new();
    let last = |run: &str, tag: &str| sandbox.log(run)[tag].last().unwrap().1;
    assert!(clipped_value_loss::train(Some(sandbox.path("clipped"))).unwrap().confirmed_return.is_some());
    assert!(sandbox.log("clipped")["ppo/value_clip_fraction"].iter().any(|point| point.1 > 0.0));
    assert!(
        action_conditioned_head::train(Some(sandbox.path("dynamics"))).unwrap().confirmed_return.is_some()
    );
    // A push changes CartPole's two velocities by about 0.2 and 0.3, which only a head that is told of it can predict.
    assert!(last("dynamics", "aux/dynamics/l2") < 0.1 * (0.2 * 0.2 + 0.3 * 0.3));
    assert!(contrastive_task::train(Some(sandbox.path("contrastive"))).unwrap().success > 0.95);
    // Chance among a shard's 256 frames.
    assert!(last("contrastive", "aux/contrastive/info_nce") < 0.7 * 256_f32.ln());
    assert!(own_encoder::train(Some(sandbox.path("encoder"))).unwrap().confirmed_success.is_some());
}

/// It serves as an encoder of Pendulum's three numbers, a value head, and a task that predicts the reward.
#[derive(Module, Debug)]
struct Mlp {
    hidden: Linear,
    output: Linear,
    #[module(skip)]
    detaches: bool,
}

impl Mlp {
    fn new(inputs: usize, outputs: usize, device: &Device) -> Self {
        let hidden = LinearConfig::new(inputs, 12).init(device);
        Self { hidden, output: LinearConfig::new(12, outputs).init(device), detaches: false }
    }

    fn on_features(context: &PartContext) -> Self {
        Self::new(context.features, 1, &context.device)
    }

    fn apply(&self, input: Tensor<2>) -> Tensor<2> {
        self.output.forward(relu(self.hidden.forward(if self.detaches { input.detach() } else { input })))
    }
}

impl ObservationEncoder for Mlp {
    fn outputs(&self) -> usize {
        self.output.weight.dims()[1]
    }

    fn forward(&self, observations: &Observations, device: &Device) -> Tensor<2> {
        self.apply(Matrix::new(observations.numbers().into(), observations.rows(), 3).into_tensor(device))
    }
}

impl ValueHead for Mlp {
    fn forward(&self, features: Tensor<2>) -> Tensor<2> {
        self.apply(features)
    }
}

impl AuxTask for Mlp {
    fn loss(&self, features: Tensor<2>, batch: &SequenceBatch) -> TaskLoss {
        let rewards = batch.column(&features.device(), |row| batch.rewards[row]);
        batch.mean_of((self.apply(features) - rewards).square() * 0.01).into()
    }
}

/// Keeps a gated mean of its inputs.
#[derive(Module, Debug)]
struct Leaky {
    gate: Linear,
}

impl Leaky {
    fn new(context: &PartContext) -> Self {
        Self { gate: LinearConfig::new(context.config.width, context.config.width).init(&context.device) }
    }
}

impl RecurrentCell for Leaky {
    fn hidden_size(&self) -> usize {
        self.gate.weight.dims()[0]
    }

    fn step(&self, input: Tensor<2>, hidden_state: Tensor<2>) -> (Tensor<2>, Tensor<2>) {
        let next = hidden_state.clone() + sigmoid(self.gate.forward(input.clone())) * (input - hidden_state);
        (next.clone(), next)
    }
}

/// A Gaussian whose mean is the sum of two outputs, times a learnt gain.
#[derive(Module, Debug)]
struct TwoOutputs {
    gain: Param<Tensor<1>>,
    gaussian: Gaussian,
}

impl TwoOutputs {
    fn new(context: &PartContext) -> Self {
        Self { gain: Param::from_tensor(Tensor::ones([1], &context.device)), gaussian: Gaussian::new(1, 0.5) }
    }
}

impl ActionDistribution for TwoOutputs {
    fn outputs(&self) -> usize {
        2
    }

    fn sample(&self, outputs: Tensor<2>, streams: &mut [seeds::Stream]) -> Vec<f32> {
        self.gaussian.sample(self.mode(outputs), streams)
    }

    fn mode(&self, outputs: Tensor<2>) -> Tensor<2> {
        (outputs.sum_dim(1) * self.gain.val().unsqueeze()).tanh()
    }

    fn log_prob(&self, outputs: Tensor<2>, actions: &[f32]) -> Tensor<2> {
        self.gaussian.log_prob(self.mode(outputs), actions)
    }

    fn entropy(&self, outputs: Tensor<2>) -> Tensor<2> {
        self.gaussian.entropy(outputs)
    }
}

fn pendulum() -> Experiment<'static> {
    Experiment::level("Pendulum-v1").unwrap()
}

fn with_everything(experiment: Experiment<'static>) -> Experiment<'static> {
    experiment
        .with_encoder("mlp", |context| Mlp::new(3, 5, &context.device))
        .with_cell("leaky", Leaky::new)
        .with_distribution("two", TwoOutputs::new)
        .with_value_head("mlp", Mlp::on_features)
        .with_task("reward", Mlp::on_features)
}

/// The settings of a short run of each algorithm on Pendulum.
fn algorithms(sandbox: &Sandbox) -> [(&'static str, Layer); 3] {
    sandbox.run("train --env Pendulum-v1 --frames 1 --width 8 --eval-episodes 1 --out teacher");
    let recording = Recording { episodes: 4, policy: Some(sandbox.path("teacher")), ..Recording::default() };
    pendulum().record(&recording, &sandbox.path("d.npz")).unwrap();
    let demos = sandbox.path("d.npz").display().to_string();
    let common = Layer::of(&[("width", "8"), ("core", "gru"), ("eval_episodes", "1"), ("aux", "velocity")]);
    [
        ("ppo", Layer::of(&[("frames", "2048")])),
        ("rdpg", Layer::of(&[("algo", "rdpg"), ("frames", "256"), ("warmup", "0")])),
        (
            "imitation",
            Layer::of(&[
                ("demos", &demos),
                ("epochs", "2"),
                ("batch", "2"),
                ("value_coef", "1"),
                ("shards", "2"),
            ]),
        ),
    ]
    .map(|(name, own)| (name, common.clone().under(own)))
}

fn train(
    experiment: &Experiment,
    settings: &Layer,
    sandbox: &Sandbox,
    run: &str,
    change: impl Fn(&mut Config),
) {
    let mut config = Config { out: Some(sandbox.path(run)), ..experiment.config(settings.clone()).unwrap() };
    change(&mut config);
    experiment.train(&config).unwrap();
}

fn learnt(sandbox: &Sandbox, run: &str) -> BTreeMap<String, Vec<u8>> {
    sandbox.weights(run, |name| !name.ends_with(".statistics"))
}

#[test]
fn every_trainable_parameter_of_each_algorithm_gets_a_gradient() {
    let sandbox = Sandbox::new();
    for (algorithm, settings) in algorithms(&sandbox) {
        for (parts, experiment) in [("standard", pendulum()), ("own", with_everything(pendulum()))] {
            let [start, trained] = ["start", "trained"].map(|stage| format!("{algorithm}-{parts}-{stage}"));
            train(&experiment, &settings, &sandbox, &start, |config| config.lr = 0.0);
            train(&experiment, &settings, &sandbox, &trained, |_| {});
            let start = learnt(&sandbox, &start);
            let unmoved =
                learnt(&sandbox, &trained).into_iter().filter(|(name, values)| start[name] == *values);
            // RDPG acts by the mode alone.
            let unused =
                (algorithm == "rdpg" && parts == "own").then_some("distribution.gaussian.log_std".to_owned());
            assert_eq!(
                unmoved.map(|(name, _)| name).collect::<Vec<_>>(),
                Vec::from_iter(unused),
                "{algorithm} {parts}"
            );
            for part in ["encoder.own.hidden", "core.cell.gate", "distribution.gain", "tasks.0.task.output"] {
                assert_eq!(
                    start.keys().any(|name| name.contains(part)),
                    parts == "own",
                    "{algorithm} {part}"
                );
            }
        }
    }
}

#[test]
fn a_stop_gradient_keeps_a_task_from_the_network_in_each_algorithm() {
    let sandbox = Sandbox::new();
    for (algorithm, settings) in algorithms(&sandbox) {
        let network_with = |detaches: Option<bool>| {
            let task = move |context: &PartContext| Mlp {
                detaches: detaches == Some(true),
                ..Mlp::on_features(context)
            };
            let experiment =
                if detaches.is_some() { pendulum().with_task("reward", task) } else { pendulum() };
            let run = format!("{algorithm}-{detaches:?}");
            // The task's own gradients would count in a norm that is clipped.
            train(&experiment, &settings, &sandbox, &run, |config| config.max_grad_norm = 1e9);
            sandbox
                .numbers(&run, |name| name.starts_with("network."))
                .into_values()
                .flatten()
                .collect::<Vec<f32>>()
        };
        let plain = network_with(None);
        let distance = |other: Vec<f32>| {
            plain.iter().zip(other).map(|(plain, other)| (plain - other).abs()).fold(0.0, f32::max)
        };
        let [stopped, attached] = [true, false].map(|detaches| distance(network_with(Some(detaches))));
        assert!(stopped < 1e-5 && attached > 1e-4, "{algorithm}: {stopped} and {attached}");
    }
}

#[test]
fn runs_with_extensions_repeat_on_any_threads_and_need_them_to_go_on() {
    let sandbox = Sandbox::new();
    for (algorithm, settings) in algorithms(&sandbox) {
        let experiment = with_everything(pendulum());
        for threads in [1, 2] {
            train(&experiment, &settings, &sandbox, &format!("{algorithm}{threads}"), |config| {
                config.threads = Some(threads)
            });
        }
        let run = format!("{algorithm}1");
        assert_same_run(&sandbox, &run, &format!("{algorithm}2"));
        experiment.resume(sandbox.path(&run), None).unwrap();
        let score =
            experiment.evaluate(sandbox.path(&run), seeds::VALIDATION..seeds::VALIDATION + 1, None).unwrap();
        assert_eq!(score.overall().total_reward as f32, sandbox.log(&run)["eval/return"].last().unwrap().1);
        for command in ["train --resume", "eval"] {
            sandbox.refuses(
                &format!("{command} {run}"),
                "`encoder:mlp,cell:leaky,distribution:two,value_head:mlp,task:reward`",
            );
        }
    }
}

/// PPO's loss in burn's operations.
fn loss_on_tensors(input: &LossInput) -> Loss {
    let Coefficients { clip, value, entropy, .. } = input.coefficients;
    let batch = input.batch;
    let column =
        |field: fn(&Frame) -> f32| batch.column(&input.values.device(), |row| field(&batch.frames[row]));
    let ratio = (input.log_probs.clone() - column(|frame| frame.log_prob)).exp();
    let advantages = column(|frame| frame.advantage);
    let surrogate =
        (ratio.clone() * advantages.clone()).min_pair(ratio.clamp(1.0 - clip, 1.0 + clip) * advantages);
    let value_loss = (input.values.clone() - column(|frame| frame.value_target)).square();
    Loss::new(
        batch.mean_of(value_loss * value - surrogate - input.entropies.clone() * entropy),
        Means::default(),
    )
}

#[test]
fn a_loss_in_burns_operations_trains_as_the_same_one_in_dual_numbers() {
    let sandbox = Sandbox::new();
    let settings =
        Layer::of(&[("frames", "2048"), ("width", "8"), ("eval_episodes", "1"), ("precision", "f32")]);
    train(&pendulum(), &settings, &sandbox, "start", |config| config.lr = 0.0);
    train(&pendulum(), &settings, &sandbox, "duals", |_| {});
    train(&pendulum().with_ppo_loss("tensors", loss_on_tensors), &settings, &sandbox, "tensors", |_| {});
    assert!(sandbox.distance("duals", "tensors") < 1e-3 * sandbox.distance("duals", "start"));
}

#[test]
fn a_users_recurrent_cell_remembers_a_cue() {
    let sandbox = Sandbox::new();
    let config = Config {
        out: Some(sandbox.path("run")),
        envs: 32,
        width: 32,
        frames: Some(60_000),
        ..Config::default()
    };
    let summary = Experiment::new("Cue", Cue::default).with_cell("leaky", Leaky::new).train(&config).unwrap();
    assert_eq!(summary.success, 1.0);
}

#[test]
fn an_extension_that_would_be_ignored_or_overwritten_is_refused() {
    let sandbox = Sandbox::new();
    let config = Config { out: Some(sandbox.path("run")), aux: "velocity".into(), ..Config::default() };
    let with_task = |name| pendulum().with_task(name, Mlp::on_features);
    for experiment in [with_task("velocity"), with_task("reward").with_task("reward", Mlp::on_features)] {
        let error = experiment.train(&config).unwrap_err().to_string();
        assert!(error.contains("already named"), "{error}");
    }
    let replaced = pendulum()
        .with_cell("leaky", Leaky::new)
        .with_network(|config, spec, stream| config.network().init(spec.observation, spec.actions, stream));
    let error = replaced.train(&config).unwrap_err().to_string();
    assert!(error.contains("which `with_network` replaces"), "{error}");
}
