use auxrl::burn::module::Module;
use auxrl::burn::nn::{Linear, LinearConfig};
use auxrl::burn::tensor::{Device, Tensor, activation};
use auxrl::nn::{Matrix, init};
use auxrl::{Config, CoreKind, Experiment, Network, Sequences};

use crate::support::Sandbox;
use crate::toys::{Counter, Cue};

fn config(sandbox: &Sandbox, aux: &str) -> Config {
    let out = Some(sandbox.path("run"));
    let frames = Some(40_000);
    Config { aux: aux.into(), out, frames, envs: 64, steps: 8, width: 32, lr: 5e-3, ..Config::default() }
}

#[test]
fn a_cue_is_remembered_with_a_recurrent_core_and_only_then() {
    for core in [CoreKind::MinGru, CoreKind::Gru, CoreKind::Lstm, CoreKind::None] {
        let sandbox = Sandbox::new();
        let summary =
            Experiment::new("Cue", Cue::default).train(&Config { core, ..config(&sandbox, "cue") }).unwrap();
        let accuracy = sandbox.log("run")["aux/cue/accuracy"].last().unwrap().1;
        match core {
            CoreKind::None => assert!(
                summary.validation.unwrap().success == 0.5 && accuracy < 0.7,
                "{summary:?} {accuracy}"
            ),
            _ => assert!(summary.success == 1.0 && accuracy > 0.99, "{core:?} {summary:?} {accuracy}"),
        }
    }
}

#[test]
fn a_level_is_learnt_and_the_target_is_confirmed() {
    let sandbox = Sandbox::new();
    sandbox.run("train --env BabyAI-GoToObjS6-v1 --aux expert_action --width 32 --target-success 0.95 --eval-every 20k --out run");
    let summary = sandbox.summary("run");
    assert!(
        summary["confirmed_success"].as_f64().unwrap() >= 0.95
            && summary["frames"].as_u64().unwrap() < 500_000,
        "{summary}"
    );
    let score: serde_json::Value = serde_json::from_str(&sandbox.run("eval run --json")).unwrap();
    assert!(score["success"].as_f64().unwrap() > 0.93 && score["episodes"] == 10_000, "{score}");
}

/// Made of burn's own layers, with no fused operation.
#[derive(Module, Debug)]
struct Perceptron {
    layer: Linear,
}

impl Network for Perceptron {
    fn feature_size(&self) -> usize {
        32
    }

    fn memory_size(&self) -> usize {
        0
    }

    fn forward(&self, input: Sequences, memory: Tensor<2>) -> (Tensor<2>, Tensor<2>) {
        let numbers = Matrix::new(input.observations.numbers().into(), input.observations.rows(), 1);
        (activation::tanh(self.layer.forward(numbers.into_tensor(&memory.device()))), memory)
    }
}

#[test]
fn a_users_own_module_trains_saves_and_loads() {
    let sandbox = Sandbox::new();
    let experiment = Experiment::new("Counter", Counter::default).with_network(|_, _, stream| {
        let layer = LinearConfig::new(1, 32)
            .with_initializer(auxrl::burn::nn::Initializer::Zeros)
            .init(&Device::flex());
        Perceptron { layer: Linear { weight: init::parameter(init::normal(1, 32, 0.5, stream)), ..layer } }
    });
    experiment.train(&config(&sandbox, "step,taken")).unwrap();
    let last = |tag: &str| sandbox.log("run")[tag].last().unwrap().1;
    assert!(last("aux/step/accuracy") == 1.0 && last("aux/taken/r2") > 0.95, "{}", last("aux/taken/r2"));
    assert!(sandbox.weights("run", |_| true)["network.layer.bias"].iter().any(|&byte| byte != 0));
    assert_eq!(experiment.evaluate(sandbox.path("run"), 0..10, Some(1)).unwrap().overall().length, 3.0);
}
