use serde::{Deserialize, Serialize};

/// The count, mean and variance of some numbers, in a form that can be pooled.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Moments {
    pub count: f64,
    pub mean: f64,
    /// The population variance, without Bessel's correction.
    pub variance: f64,
}

impl Moments {
    pub fn of(values: impl Iterator<Item = f32> + Clone) -> Self {
        let values = values.map(f64::from);
        let (count, sum) = values.clone().fold((0.0, 0.0), |(count, sum), value| (count + 1.0, sum + value));
        if count == 0.0 {
            return Self::default();
        }
        let mean = sum / count;
        Self { count, mean, variance: values.map(|value| (value - mean).powi(2)).sum::<f64>() / count }
    }

    /// From the sum of `count` values and that of their squares, where each is measured from `origin`.
    pub fn of_sums(count: f64, origin: f64, sum: f64, squares: f64) -> Self {
        if count == 0.0 {
            return Self::default();
        }
        let mean = sum / count;
        Self { count, mean: origin + mean, variance: (squares / count - mean * mean).max(0.0) }
    }

    /// For `count` flags, of which this many are set.
    pub fn of_flags(count: f64, set: f64) -> Self {
        Self::of_sums(count, 0.0, set, set)
    }

    pub fn merge(&mut self, other: Self) {
        if other.count == 0.0 {
            return;
        }
        self.count += other.count;
        let share = other.count / self.count;
        let gap = other.mean - self.mean;
        self.variance = (1.0 - share) * (self.variance + share * gap * gap) + share * other.variance;
        self.mean += share * gap;
    }

    pub fn deviation(&self) -> f64 {
        self.variance.sqrt()
    }

    /// What standardises the numbers: their standard deviation, or 1 while they have not varied.
    pub fn scale(&self) -> f32 {
        Some(self.deviation() as f32).filter(|deviation| deviation.is_normal()).unwrap_or(1.0)
    }
}

#[test]
fn merged_moments_are_those_of_the_pooled_data() {
    let mut pooled = Moments::default();
    for part in [&[2.0, 4.0, 4.0][..], &[], &[4.0, 5.0, 5.0, 7.0, 9.0]] {
        pooled.merge(Moments::of(part.iter().copied()));
    }
    assert_eq!(pooled.count, 8.0);
    assert!((pooled.mean - 5.0).abs() < 1e-12 && (pooled.deviation() - 2.0).abs() < 1e-12);
}
