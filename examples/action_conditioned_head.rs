//! An auxiliary task of your own: `cargo run --release --example action_conditioned_head`.
//!
//! An MLP takes the features and the action, and predicts how the observation will change: a forward dynamics model.

use std::path::PathBuf;

use auxrl::burn::module::Module;
use auxrl::burn::nn::{Linear, LinearConfig};
use auxrl::burn::tensor::Tensor;
use auxrl::burn::tensor::activation::relu;
use auxrl::nn::Matrix;
use auxrl::{AuxTask, Config, Experiment, Layer, Means, PartContext, SequenceBatch, Summary, TaskLoss, burn};

/// CartPole's observation has four numbers.
const OBSERVED: usize = 4;
const HIDDEN: usize = 64;
const WEIGHT: f32 = 0.5;

#[derive(Module, Debug)]
struct Dynamics {
    hidden: Linear,
    output: Linear,
}

impl Dynamics {
    fn new(context: &PartContext) -> Self {
        Self {
            hidden: LinearConfig::new(context.features + 1, HIDDEN).init(&context.device),
            output: LinearConfig::new(HIDDEN, OBSERVED).init(&context.device),
        }
    }
}

impl AuxTask for Dynamics {
    fn loss(&self, features: Tensor<2>, batch: &SequenceBatch) -> TaskLoss {
        let device = features.device();
        let pushes = batch.column(&device, |row| 2.0 * batch.action(row)[0] - 1.0);
        let predicted =
            self.output.forward(relu(self.hidden.forward(Tensor::cat(vec![features, pushes], 1))));

        let observed =
            Matrix::new(batch.observations.numbers().into(), batch.rows(), OBSERVED).into_tensor(&device);
        let next_observed = Tensor::cat(vec![observed.clone().slice(1..), observed.clone().slice(..1)], 0);
        let squared_errors = (predicted - (next_observed - observed)).square().sum_dim(1);

        // The last frame of a sequence or of an episode has no next observation here.
        let mut metrics = Means::default();
        let loss = batch.mean([squared_errors], |row, [squared_error]| {
            if !batch.has_next(row) {
                return 0.0.into();
            }
            metrics.add("l2", squared_error.value);
            WEIGHT * squared_error
        });
        TaskLoss::new(loss, metrics)
    }
}

pub fn train(out: Option<PathBuf>) -> anyhow::Result<Summary> {
    let experiment = Experiment::level("CartPole-v1")?.with_task("dynamics", Dynamics::new);
    let config = experiment.config(Layer::of(&[("target_return", "475")]))?;
    experiment.train(&Config { out, ..config })
}

fn main() -> anyhow::Result<()> {
    let summary = train(None)?;
    println!("Return {:.0} after {} frames", summary.mean_return, summary.frames);
    println!("See aux/dynamics/l2 with: tensorboard --logdir {}", summary.directory.display());
    Ok(())
}
