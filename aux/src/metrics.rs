//! The sums behind one head's metrics.

use auxrl_core::{Kind, Moments};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HeadMetrics {
    kind: Kind,
    /// The terms of the loss: one for each element that is present, and two for an angle.
    pub labels: f64,
    pub loss: f64,
    pub correct: f64,
    /// In the label's own units.
    pub squared_error: f64,
    /// Empty until there has been a frame.
    pub outputs: Vec<OutputMetrics>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct OutputMetrics {
    /// For a class, the moments of its one-hot flag.
    pub labels: Moments,
    /// What a continuous label was last divided by.
    pub scale: f64,
    pub true_positives: f64,
    pub true_negatives: f64,
}

impl HeadMetrics {
    pub fn new(kind: Kind) -> Self {
        Self { kind, labels: 0.0, loss: 0.0, correct: 0.0, squared_error: 0.0, outputs: Vec::new() }
    }

    pub fn merge(&mut self, other: &Self) {
        self.labels += other.labels;
        self.loss += other.loss;
        self.correct += other.correct;
        self.squared_error += other.squared_error;
        self.outputs.resize(self.outputs.len().max(other.outputs.len()), OutputMetrics::default());
        for (output, other) in self.outputs.iter_mut().zip(&other.outputs) {
            output.labels.merge(other.labels);
            output.scale = other.scale;
            output.true_positives += other.true_positives;
            output.true_negatives += other.true_negatives;
        }
    }

    /// The frames of the element that was present most often.
    pub fn frames(&self) -> f64 {
        self.outputs.iter().map(|output| output.labels.count).fold(0.0, f64::max)
    }

    /// Makes what [`HeadMetrics::skill`] has seen so far count for this fraction.
    pub fn fade(&mut self, fraction: f64) {
        self.loss *= fraction;
        self.outputs.iter_mut().for_each(|output| output.labels.count *= fraction);
    }

    /// 1 less the loss over the prior's, which always predicts these labels' frequencies or means. `None` where they never vary.
    pub fn skill(&self) -> Option<f64> {
        let surprise =
            |probability: f64| if probability > 0.0 { -probability * probability.ln() } else { 0.0 };
        let prior_loss = |&OutputMetrics { labels, scale, .. }: &OutputMetrics| match self.kind {
            _ if labels.variance <= 0.0 => 0.0,
            Kind::Binary => labels.count * (surprise(labels.mean) + surprise(1.0 - labels.mean)),
            Kind::Multiclass(_) => labels.count * surprise(labels.mean),
            _ => labels.count * labels.variance / (scale * scale),
        };
        let prior_loss: f64 = self.outputs.iter().map(prior_loss).sum();
        (prior_loss > 0.0).then(|| 1.0 - self.loss / prior_loss)
    }

    /// The metrics that apply: none without labels, and no R² or balanced accuracy where labels never vary.
    pub fn finish(&self) -> Vec<(&'static str, f64)> {
        if self.labels == 0.0 {
            return Vec::new();
        }
        let mean = |sum: f64| Some(sum / self.labels);
        let positives = |output: &OutputMetrics| output.labels.count * output.labels.mean;
        let own = match self.kind {
            Kind::Binary => vec![
                ("accuracy", mean(self.correct)),
                ("balanced_accuracy", self.balanced_accuracy()),
                ("prevalence", mean(self.outputs.iter().map(|output| positives(output).round()).sum())),
            ],
            Kind::Multiclass(classes) => {
                let commonest =
                    |element: &[OutputMetrics]| element.iter().map(positives).fold(0.0, f64::max).round();
                vec![
                    ("accuracy", mean(self.correct)),
                    ("commonest_share", mean(self.outputs.chunks(classes).map(commonest).sum())),
                ]
            }
            Kind::Continuous01 | Kind::Continuous(_) | Kind::Angle => {
                let squares: f64 =
                    self.outputs.iter().map(|output| output.labels.count * output.labels.variance).sum();
                vec![
                    ("l2", mean(self.squared_error)),
                    ("r2", (squares > 0.0).then(|| 1.0 - self.squared_error / squares)),
                ]
            }
        };
        own.into_iter()
            .chain([("loss", mean(self.loss))])
            .filter_map(|(name, value)| Some((name, value?)))
            .collect()
    }

    /// The mean over the flags that vary.
    fn balanced_accuracy(&self) -> Option<f64> {
        let varying = self.outputs.iter().filter(|output| output.labels.variance > 0.0);
        let recalls = varying.clone().map(|output| {
            let positives = (output.labels.count * output.labels.mean).round();
            output.true_positives / positives + output.true_negatives / (output.labels.count - positives)
        });
        let count = varying.count();
        (count > 0).then(|| recalls.sum::<f64>() / (2 * count) as f64)
    }
}
