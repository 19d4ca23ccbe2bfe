//! The loss of each kind of head, with its gradient and its figures, in one pass.

use std::ops::Range;

use auxrl_core::{Kind, Moments};
use auxrl_nn::Matrix;
use auxrl_nn::math::{Softmax, argmax, exp, sigmoid};

use crate::batch::HeadRows;
use crate::heads::Units;
use crate::tally::Tally;

/// One head's part of a minibatch.
pub struct HeadLoss<'a> {
    pub kind: Kind,
    pub outputs: &'a Matrix,
    pub columns: Range<usize>,
    pub units: &'a [Units],
    pub rows: &'a HeadRows,
}

impl HeadLoss<'_> {
    /// Sums the loss over the rows with a label. Writes `weight` times its gradient to the head's columns
    /// of `gradient`, and adds those rows to `tally`.
    pub fn sum(&self, weight: f32, gradient: &mut [f32], tally: &mut Tally) -> f64 {
        let softmax =
            matches!(self.kind, Kind::Multiclass(_)).then(|| Softmax::of(self.outputs, self.columns.clone()));
        let (stride, width, mut sum) = (self.outputs.columns(), self.kind.values(), 0.0);
        let rows = self
            .outputs
            .values()
            .chunks(stride)
            .zip(gradient.chunks_mut(stride))
            .zip(self.rows.labels.chunks(width));
        for (row, ((outputs, gradient), label)) in rows.enumerate().filter(|&(row, _)| self.rows.present[row])
        {
            let (outputs, gradient) = (&outputs[self.columns.clone()], &mut gradient[self.columns.clone()]);
            let loss = match (self.kind, &softmax) {
                (_, Some(softmax)) => {
                    let class = label[0] as usize;
                    gradient.copy_from_slice(softmax.row(row));
                    gradient[class] -= 1.0;
                    tally.classify(class, argmax(outputs));
                    softmax.log_normalizer(row) - outputs[class]
                }
                (Kind::Binary, _) => {
                    let (logit, label) = (outputs[0], label[0]);
                    gradient[0] = sigmoid(logit) - label;
                    tally.classify(label as usize, usize::from(logit > 0.0));
                    logit.max(0.0) - logit * label + (1.0 + exp(-logit.abs())).ln()
                }
                (Kind::Continuous01, _) => {
                    let prediction = sigmoid(outputs[0]);
                    let error = prediction - label[0];
                    gradient[0] = 2.0 * error * prediction * (1.0 - prediction);
                    tally.squared_error += f64::from(error * error);
                    error * error
                }
                _ => {
                    let mut loss = 0.0;
                    for (column, units) in self.units.iter().enumerate() {
                        let error = outputs[column] - (label[column] - units.offset) / units.scale;
                        gradient[column] = 2.0 * error / width as f32;
                        tally.squared_error +=
                            (f64::from(error) * f64::from(units.scale)).powi(2) / width as f64;
                        loss += error * error / width as f32;
                    }
                    loss
                }
            };
            // A weight of 0 must give exactly 0, even from outputs that are not finite.
            gradient.iter_mut().for_each(|value| *value = if weight == 0.0 { 0.0 } else { *value * weight });
            tally.labels += 1;
            sum += f64::from(loss);
        }
        for (column, spread) in tally.spread.iter_mut().enumerate() {
            spread.merge(Moments::of(self.rows.column(column, width)));
        }
        tally.loss += sum;
        sum
    }
}
