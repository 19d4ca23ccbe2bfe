//! Compares arms over their seeds.

mod arms;
mod curve;
mod record;
pub(crate) mod statistics;
mod words;

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Result, ensure};
pub(crate) use curve::Curve;
use rayon::prelude::*;
use record::{Record, State, Validations};
use serde::Serialize;
pub use statistics::{Estimate, Test, Verdict};
use statistics::{Strata, bootstrap, interquartile_mean, judge, mean, median, probability_of_improvement};
pub(crate) use words::{Table, frames_text};

use crate::Measure;
use crate::config::check_range;

const DRAWS: usize = 10_000;
const DEFAULT_THRESHOLD: f64 = 0.99;

/// What the verdict rests on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Metric {
    /// The area under the curve
    #[default]
    Auc,
    /// The final score
    Final,
    /// The frames to the threshold, with an unsolved run at the frames compared
    Frames,
}

#[derive(Clone, Debug, Default, clap::Args)]
pub struct CompareOptions {
    /// What the verdict rests on. Choose it before you look
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    pub metric: Metric,
    /// What the curves are of. By default, the baseline's `score`
    #[arg(long, value_enum, ignore_case = true)]
    pub score: Option<Measure>,
    /// The score that counts as solved. By default the runs' target, or else a success of 0.99
    #[arg(long, value_name = "X")]
    pub threshold: Option<f64>,
    /// The arm that the others are held against. By default, the first
    #[arg(long, value_name = "NAME")]
    pub baseline: Option<String>,
}

#[derive(Debug, Serialize)]
pub struct Comparison {
    pub format: u32,
    pub metric: Metric,
    /// Where it is the return, so is every figure that is named after success.
    pub score: Measure,
    /// Infinite where there is none.
    pub threshold: f64,
    pub levels: Vec<Level>,
    /// The first is the baseline.
    pub arms: Vec<ArmResult>,
    /// Every run that was left out, or that was not simply finished.
    pub notes: Vec<String>,
    /// A sentence for each arm after the first.
    pub conclusions: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct Level {
    pub name: String,
    /// The frames compared.
    pub frames: f64,
}

#[derive(Debug, Serialize)]
pub struct ArmResult {
    pub name: String,
    /// How many are compared.
    pub runs: usize,
    /// `None` for the baseline, and with too few seeds.
    pub verdict: Option<Verdict>,
    /// Those in which the arms differ.
    pub settings: BTreeMap<String, String>,
    /// Over all the levels.
    #[serde(flatten)]
    pub overall: Figures,
    pub levels: Vec<Figures>,
    pub against_baseline: Option<Contrast>,
    pub seeds: Vec<RunResult>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Figures {
    /// Interquartile means.
    pub final_success: Estimate,
    pub auc: Estimate,
    pub solved: usize,
    /// `None` unless half of the runs are solved.
    pub median_frames: Option<f64>,
}

#[derive(Debug, Serialize)]
pub struct Contrast {
    /// Of interquartile means.
    pub final_success_difference: Estimate,
    pub auc_difference: Estimate,
    /// Of mean frames to the threshold, with an unsolved run at the frames compared.
    pub frames_ratio: Estimate,
    /// On the metric.
    pub probability_of_improvement: Estimate,
    #[serde(flatten)]
    pub test: Test,
}

#[derive(Debug, Serialize)]
pub struct RunResult {
    pub level: String,
    pub seed: u64,
    pub path: String,
    /// `finished`, `unfinished` or `failed`.
    pub state: &'static str,
    pub final_success: f64,
    pub auc: f64,
    /// To the threshold, or else the frames compared.
    pub frames: f64,
    pub solved: bool,
    #[serde(skip)]
    pub(crate) success: Curve,
    #[serde(skip)]
    pub(crate) heads: BTreeMap<String, Curve>,
}

/// Compares the runs in and below `paths`, which may be studies.
pub fn compare(paths: &[PathBuf], options: &CompareOptions) -> Result<Comparison> {
    let mut notes = Notes::default();
    let records = record::find(paths, &mut notes)?;
    let (levels, groups) = arms::group(records, options.baseline.as_deref(), &mut notes)?;
    let runs = || groups.iter().flat_map(|group| group.runs.iter().flatten());
    let score = options.score.or(runs().next().map(|run| run.config.score)).unwrap_or(Measure::Success);
    let (range, default, target): (_, _, fn(&Record) -> Option<f64>) = match score {
        Measure::Success => (0.0..=1.0, DEFAULT_THRESHOLD, |run| run.config.target_success),
        Measure::Return => (f64::MIN..=f64::MAX, f64::INFINITY, |run| run.config.target_return),
    };
    check_range("threshold", options.threshold, range)?;
    let threshold = options.threshold.or(runs().filter_map(target).reduce(f64::min)).unwrap_or(default);
    ensure!(
        threshold.is_finite() || options.metric != Metric::Frames,
        "`--metric frames` needs a `--threshold`"
    );
    // A return has no natural 0, so its curves start from the lowest that any run has had on the level.
    let floor = |level: usize| {
        let points = groups
            .iter()
            .flat_map(|group| &group.runs[level])
            .flat_map(|run| &run.validations(score).curve.0);
        points.map(|point| point.1).reduce(f64::min).filter(|_| score == Measure::Return).unwrap_or(0.0)
    };
    let scales: Vec<Scale> =
        (0..levels.len()).map(|level| Scale { score, floor: floor(level), threshold }).collect();

    let mut arms: Vec<ArmResult> =
        groups.into_par_iter().map(|group| ArmResult::of(group, &levels, &scales)).collect();
    let scores: Vec<Strata> = arms.iter().map(|arm| arm.strata(|run| run.score(options.metric))).collect();
    let (baseline, others) = arms.split_first_mut().expect("there is a run");
    others.par_iter_mut().zip(&scores[1..]).zip(judge(&scores[0], &scores[1..])).for_each(
        |((arm, own), test)| {
            let contrast = |figure: fn(&RunResult) -> f64, statistic: fn([&Strata; 2]) -> f64| {
                bootstrap([&arm.strata(figure), &baseline.strata(figure)], DRAWS, statistic)
            };
            let difference = |[own, other]: [&Strata; 2]| interquartile_mean(own) - interquartile_mean(other);
            arm.against_baseline = Some(Contrast {
                final_success_difference: contrast(|run| run.final_success, difference),
                auc_difference: contrast(|run| run.auc, difference),
                frames_ratio: contrast(|run| run.frames, |[own, other]| mean(own) / mean(other)),
                probability_of_improvement: bootstrap([own, &scores[0]], DRAWS, |[own, other]| {
                    probability_of_improvement(own, other)
                }),
                test,
            });
            arm.verdict = test.verdict;
        },
    );
    let mut comparison = Comparison {
        format: 1,
        metric: options.metric,
        score,
        threshold,
        levels,
        arms,
        notes: notes.lines().collect(),
        conclusions: Vec::new(),
    };
    comparison.conclusions = comparison.conclude(notes.has_left_out_any());
    Ok(comparison)
}

/// How the runs on one level are scored.
#[derive(Clone, Copy)]
struct Scale {
    score: Measure,
    /// The score at frame 0.
    floor: f64,
    threshold: f64,
}

impl ArmResult {
    fn of(group: arms::Group, levels: &[Level], scales: &[Scale]) -> Self {
        let runs = group.runs.into_iter().zip(levels).zip(scales).flat_map(|((runs, level), &scale)| {
            runs.into_iter().map(move |run| RunResult::of(run, level, scale))
        });
        let seeds: Vec<RunResult> = runs.collect();
        let overall = Figures::of(&seeds);
        let levels = if levels.len() == 1 {
            vec![overall.clone()]
        } else {
            by_level(&seeds).map(Figures::of).collect()
        };
        Self {
            name: group.name,
            runs: seeds.len(),
            verdict: None,
            settings: group.settings,
            overall,
            levels,
            against_baseline: None,
            seeds,
        }
    }

    pub(crate) fn by_level(&self) -> impl Iterator<Item = &[RunResult]> {
        by_level(&self.seeds)
    }

    fn strata(&self, figure: impl Fn(&RunResult) -> f64) -> Strata {
        strata(&self.seeds, figure)
    }
}

fn by_level(runs: &[RunResult]) -> impl Iterator<Item = &[RunResult]> {
    runs.chunk_by(|run, next| run.level == next.level)
}

fn strata(runs: &[RunResult], figure: impl Fn(&RunResult) -> f64) -> Strata {
    by_level(runs).map(|runs| runs.iter().map(&figure).collect()).collect()
}

impl Figures {
    fn of(runs: &[RunResult]) -> Self {
        let typical = |figure: fn(&RunResult) -> f64| {
            bootstrap([&strata(runs, figure)], DRAWS, |[sample]| interquartile_mean(sample))
        };
        let frames = median(&strata(runs, |run| if run.solved { run.frames } else { f64::INFINITY }));
        Self {
            final_success: typical(|run| run.final_success),
            auc: typical(|run| run.auc),
            solved: runs.iter().filter(|run| run.solved).count(),
            median_frames: frames.is_finite().then_some(frames),
        }
    }
}

impl RunResult {
    fn of(run: Record, level: &Level, Scale { score, floor, threshold }: Scale) -> Self {
        let Validations { curve, confirmations } = run.validations(score);
        let success = Curve([&[(0.0, floor)], curve.0.as_slice()].concat());
        // A validation that the further episodes did not bear out was only lucky.
        let is_refuted =
            |frames: f64| confirmations.0.iter().any(|point| point.0 == frames && point.1 < threshold);
        let validations = curve.0.iter().take_while(|point| point.0 <= level.frames);
        let solved =
            validations.copied().find(|&(frames, success)| success >= threshold && !is_refuted(frames));
        Self {
            level: level.name.clone(),
            seed: run.config.seed,
            path: run.path.display().to_string(),
            state: match run.state {
                State::Finished => "finished",
                State::Unfinished => "unfinished",
                State::Failed(_) => "failed",
            },
            final_success: success.at(level.frames),
            auc: success.mean_between(0.0, level.frames),
            frames: solved.map_or(level.frames, |point| point.0),
            solved: solved.is_some(),
            success,
            heads: run.heads,
        }
    }

    /// Higher is better.
    fn score(&self, metric: Metric) -> f64 {
        match metric {
            Metric::Auc => self.auc,
            Metric::Final => self.final_success,
            Metric::Frames => -self.frames,
        }
    }
}

/// What befell some runs, and which ones.
#[derive(Default)]
struct Notes(BTreeMap<String, Vec<String>>);

impl Notes {
    fn add(&mut self, what: &str, which: String) {
        self.0.entry(what.into()).or_default().push(which.replace(char::is_control, " "));
    }

    fn lines(&self) -> impl Iterator<Item = String> {
        self.0.iter().map(|(what, which)| format!("{what}: {}", which.join(", ")))
    }

    /// Each on a line of its own.
    fn after_an_error(&self) -> String {
        self.lines().map(|line| format!("\n{line}")).collect()
    }

    fn has_left_out_any(&self) -> bool {
        self.0.keys().any(|what| what.starts_with("Left out"))
    }
}
