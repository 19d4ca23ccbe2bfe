//! Many runs: a study's sweep, the comparison of its arms, and the report. It knows no network and no algorithm.

#![forbid(unsafe_code)]

mod compare;
mod report;
mod study;

pub use compare::{
    ArmResult, CompareOptions, Comparison, Contrast, Estimate, Figures, Level as ComparedLevel, Metric,
    RunResult, Scale, Test, Verdict, compare,
};
pub use study::{Arm, Axis, Outcome, Shard, Study};
