use auxrl_train::Score;

/// What runs are judged by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Measure {
    Success,
    Return,
}

auxrl_core::choice!(Measure: Success "success", Return "return");

impl Measure {
    pub fn text(self, value: f64) -> String {
        match self {
            Self::Success => format!("{:.1}%", 100.0 * value),
            Self::Return => format!("{value:.*}", if value.abs() < 10.0 { 3 } else { 1 }),
        }
    }

    pub fn of(self, score: Score) -> f64 {
        if self == Self::Success { score.success } else { score.total_reward }
    }
}
