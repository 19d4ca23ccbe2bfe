//! A contrastive task with a stop-gradient: `cargo run --release --example contrastive_task`.
//!
//! From a frame's features, a linear predictor must pick the next frame's features out of all those in the batch, by the
//! InfoNCE loss. No gradient flows into the targets.

use std::path::PathBuf;

use auxrl::burn::module::Module;
use auxrl::burn::nn::{Linear, LinearConfig};
use auxrl::burn::tensor::activation::log_softmax;
use auxrl::burn::tensor::{Int, Tensor};
use auxrl::nn::Matrix;
use auxrl::{AuxTask, Config, Experiment, Means, PartContext, SequenceBatch, Summary, TaskLoss, burn};

const TEMPERATURE: f32 = 0.1;
const WEIGHT: f32 = 0.02;

#[derive(Module, Debug)]
struct Contrastive {
    predictor: Linear,
}

impl Contrastive {
    fn new(context: &PartContext) -> Self {
        Self { predictor: LinearConfig::new(context.features, context.features).init(&context.device) }
    }
}

fn unit_length(rows: Tensor<2>) -> Tensor<2> {
    rows.clone() / (rows.square().sum_dim(1) + 1e-6).sqrt()
}

impl AuxTask for Contrastive {
    fn loss(&self, features: Tensor<2>, batch: &SequenceBatch) -> TaskLoss {
        let rows = batch.rows() as i64;
        let next_rows = (Tensor::<1, Int>::arange(0..rows, &features.device()) + 1).clamp_max(rows - 1);
        let predictions = unit_length(self.predictor.forward(features.clone()));
        let targets = unit_length(features.detach());
        let log_probs = log_softmax(predictions.matmul(targets.transpose()) / TEMPERATURE, 1);
        let picked = Matrix::of(log_probs.clone().argmax(1).float());

        let mut metrics = Means::default();
        let loss = batch.mean([log_probs.gather(1, next_rows.unsqueeze_dim(1))], |row, [log_prob]| {
            if !batch.has_next(row) {
                return 0.0.into();
            }
            metrics.add("info_nce", -log_prob.value);
            metrics.add("accuracy", picked.values()[row] == (row + 1) as f32);
            WEIGHT * -log_prob
        });
        TaskLoss::new(loss, metrics)
    }
}

pub fn train(out: Option<PathBuf>) -> anyhow::Result<Summary> {
    let experiment = Experiment::level("BabyAI-GoToObjS6-v1")?.with_task("contrastive", Contrastive::new);
    experiment.train(&Config { out, width: 64, frames: Some(300_000), ..Config::default() })
}

fn main() -> anyhow::Result<()> {
    let summary = train(None)?;
    println!("Success {:.0}% after {} frames", 100.0 * summary.success, summary.frames);
    println!("See aux/contrastive/* with: tensorboard --logdir {}", summary.directory.display());
    Ok(())
}
