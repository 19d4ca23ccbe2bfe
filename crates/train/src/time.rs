//! Where the time of training goes.

use std::ops::AddAssign;
use std::time::Instant;

use serde::{Deserialize, Serialize};

/// Seconds, as a mean over the threads that train, so that they add up to the time on the clock.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TimeSpent {
    /// In environments' steps, resets and observations.
    pub stepping: f64,
    /// Reading and checking labels.
    pub labels: f64,
    /// Running the network during rollouts.
    pub acting: f64,
    pub learning: f64,
    /// Idle until the other threads are done.
    pub waiting: f64,
}

impl TimeSpent {
    pub fn times(self, factor: f64) -> Self {
        let [stepping, labels, acting, learning, waiting] = self.parts().map(|(_, seconds)| factor * seconds);
        Self { stepping, labels, acting, learning, waiting }
    }

    pub fn parts(&self) -> [(&'static str, f64); 5] {
        let Self { stepping, labels, acting, learning, waiting } = *self;
        [
            ("stepping", stepping),
            ("labels", labels),
            ("acting", acting),
            ("learning", learning),
            ("waiting", waiting),
        ]
    }
}

impl AddAssign for TimeSpent {
    fn add_assign(&mut self, other: Self) {
        self.stepping += other.stepping;
        self.labels += other.labels;
        self.acting += other.acting;
        self.learning += other.learning;
        self.waiting += other.waiting;
    }
}

pub struct Stopwatch(Instant);

impl Stopwatch {
    pub fn start() -> Self {
        Self(Instant::now())
    }

    /// The seconds since the last lap.
    pub fn lap(&mut self) -> f64 {
        let before = std::mem::replace(&mut self.0, Instant::now());
        (self.0 - before).as_secs_f64()
    }
}
