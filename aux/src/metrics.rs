//! The sums behind one head's metrics.

use auxrl_core::{Kind, Moments};

#[derive(Clone, Debug)]
pub struct HeadMetrics {
    kind: Kind,
    pub labels: u64,
    pub loss: f64,
    /// In the label's own units, averaged over its numbers.
    pub squared_error: f64,
    /// The moments of each number of a continuous label.
    pub moments: Vec<Moments>,
    classes: Vec<Class>,
}

#[derive(Clone, Copy, Debug, Default)]
struct Class {
    labels: u64,
    correct: u64,
}

impl HeadMetrics {
    pub fn new(kind: Kind) -> Self {
        let (classes, numbers) = match kind {
            Kind::Binary => (2, 0),
            Kind::Multiclass(classes) => (classes, 0),
            Kind::Continuous01 | Kind::Continuous(_) => (0, kind.values()),
        };
        let moments = vec![Moments::default(); numbers];
        let classes = vec![Class::default(); classes];
        Self { kind, labels: 0, loss: 0.0, squared_error: 0.0, moments, classes }
    }

    #[inline]
    pub fn classify(&mut self, label: usize, predicted: usize) {
        self.classes[label].labels += 1;
        self.classes[label].correct += u64::from(predicted == label);
    }

    pub fn merge(&mut self, other: &Self) {
        self.labels += other.labels;
        self.loss += other.loss;
        self.squared_error += other.squared_error;
        self.moments.iter_mut().zip(&other.moments).for_each(|(moments, other)| moments.merge(*other));
        for (class, other) in self.classes.iter_mut().zip(&other.classes) {
            class.labels += other.labels;
            class.correct += other.correct;
        }
    }

    /// The metrics that apply: none without labels, and no R² or balanced accuracy where labels never vary.
    pub fn finish(&self) -> Vec<(&'static str, f64)> {
        let share = |count: u64| Some(count as f64 / self.labels as f64);
        let accuracy = ("accuracy", share(self.classes.iter().map(|class| class.correct).sum()));
        let own = match self.kind {
            _ if self.labels == 0 => return Vec::new(),
            Kind::Binary => {
                let recall =
                    |class: &Class| (class.labels > 0).then(|| class.correct as f64 / class.labels as f64);
                let balanced = self.classes.iter().map(recall).sum::<Option<f64>>().map(|sum| sum / 2.0);
                vec![accuracy, ("balanced_accuracy", balanced), ("prevalence", share(self.classes[1].labels))]
            }
            Kind::Multiclass(_) => {
                vec![
                    accuracy,
                    ("commonest_share", self.classes.iter().map(|class| class.labels).max().and_then(share)),
                ]
            }
            Kind::Continuous01 | Kind::Continuous(_) => {
                let l2 = self.squared_error / self.labels as f64;
                let variance = self.moments.iter().map(|moments| moments.variance).sum::<f64>()
                    / self.moments.len() as f64;
                vec![("l2", Some(l2)), ("r2", (variance > 0.0).then(|| 1.0 - l2 / variance))]
            }
        };
        let own = own.into_iter().filter_map(|(name, value)| Some((name, value?)));
        own.chain([("loss", self.loss / self.labels as f64)]).collect()
    }
}
