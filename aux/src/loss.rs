//! The fast path of the heads' loss: its value, gradient and metrics in one pass. `plain_loss.rs` is its definition.

use auxrl_core::{Kind, Moments};
use auxrl_nn::Softmax;

use crate::batch::HeadRows;
use crate::heads::Units;
use crate::metrics::HeadMetrics;

/// One head's part of a minibatch.
pub struct HeadLoss<'a> {
    pub kind: Kind,
    /// For each of the head's outputs, a row with a number for each frame.
    pub outputs: &'a [f32],
    pub units: &'a [Units],
    pub rows: &'a HeadRows,
}

impl HeadLoss<'_> {
    /// Sums the loss over the frames with a label, and adds those to `metrics`. Writes `weight` times its gradient
    /// to `gradient`, which is laid out like the outputs and starts as zeros.
    pub fn sum(&self, weight: f32, gradient: &mut [f32], metrics: &mut HeadMetrics) -> f64 {
        let sum = match self.kind {
            Kind::Binary => self.binary(weight, gradient, metrics),
            Kind::Multiclass(_) => self.multiclass(weight, gradient, metrics),
            Kind::Continuous01 => self.share(weight, gradient, metrics),
            Kind::Continuous(_) => self.numbers(weight, gradient, metrics),
        };
        // A weight of 0 must give exactly 0, even from outputs that are not finite.
        if weight == 0.0 {
            gradient.fill(0.0);
        }
        for (column, moments) in metrics.moments.iter_mut().enumerate() {
            moments.merge(Moments::of(self.rows.column(column, self.kind.values())));
        }
        metrics.labels += self.labelled().count() as u64;
        metrics.loss += sum;
        sum
    }

    fn frames(&self) -> usize {
        self.rows.present.len()
    }

    fn labelled(&self) -> impl Iterator<Item = usize> {
        self.rows.present.iter().enumerate().filter(|&(_, &present)| present).map(|(frame, _)| frame)
    }

    fn binary(&self, weight: f32, gradient: &mut [f32], metrics: &mut HeadMetrics) -> f64 {
        let softmax = Softmax::of_binary(self.outputs);
        let mut sum = 0.0;
        let chances = &softmax.probabilities()[self.frames()..];
        let log_normalizers = softmax.log_normalizers();
        for frame in self.labelled() {
            let logit = self.outputs[frame];
            let label = self.rows.labels[frame];
            gradient[frame] = weight * (chances[frame] - label);
            metrics.classify(usize::from(label > 0.0), usize::from(logit > 0.0));
            sum += f64::from(log_normalizers[frame] - logit * label);
        }
        sum
    }

    fn multiclass(&self, weight: f32, gradient: &mut [f32], metrics: &mut HeadMetrics) -> f64 {
        let frames = self.frames();
        let mut sum = 0.0;
        let softmax = Softmax::of(self.outputs, frames);
        let weights: Vec<f32> =
            self.rows.present.iter().map(|&present| weight * f32::from(present)).collect();
        for (gradient, chances) in
            gradient.chunks_mut(frames.max(1)).zip(softmax.probabilities().chunks(frames.max(1)))
        {
            for ((gradient, chance), &weight) in gradient.iter_mut().zip(chances).zip(&weights) {
                *gradient = if weight == 0.0 { 0.0 } else { weight * chance };
            }
        }
        let log_normalizers = softmax.log_normalizers();
        let modes = softmax.modes();
        for frame in self.labelled() {
            let class = self.rows.labels[frame] as u32 as usize;
            gradient[class * frames + frame] -= weight;
            metrics.classify(class, modes[frame] as u32 as usize);
            sum += f64::from(log_normalizers[frame] - self.outputs[class * frames + frame]);
        }
        sum
    }

    fn share(&self, weight: f32, gradient: &mut [f32], metrics: &mut HeadMetrics) -> f64 {
        let softmax = Softmax::of_binary(self.outputs);
        let mut sum = 0.0;
        let (rests, shares) = softmax.probabilities().split_at(self.frames());
        for frame in self.labelled() {
            let error = shares[frame] - self.rows.labels[frame];
            gradient[frame] = weight * 2.0 * error * shares[frame] * rests[frame];
            sum += f64::from(error * error);
        }
        metrics.squared_error += sum;
        sum
    }

    fn numbers(&self, weight: f32, gradient: &mut [f32], metrics: &mut HeadMetrics) -> f64 {
        let frames = self.frames();
        let width = self.units.len();
        let mut sum = 0.0;
        for (column, units) in self.units.iter().enumerate() {
            let mut squares = 0.0;
            for frame in self.labelled() {
                let label = (self.rows.labels[frame * width + column] - units.offset) / units.scale;
                let error = self.outputs[column * frames + frame] - label;
                gradient[column * frames + frame] = weight * 2.0 * error / width as f32;
                squares += f64::from(error).powi(2) / width as f64;
            }
            metrics.squared_error += squares * f64::from(units.scale).powi(2);
            sum += squares;
        }
        sum
    }
}
