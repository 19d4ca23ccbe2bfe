//! Compares arms over their seeds.

mod arms;
mod curve;
mod environments;
mod finding;
mod footing;
mod record;
mod settings;
mod skills;
pub(crate) mod statistics;
mod words;

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::Result;
use arms::Group;
use auxrl_experiment::Measure;
pub(crate) use curve::Curve;
use footing::Footing;
use rayon::prelude::*;
pub(crate) use record::tag_of;
use record::{Record, State};
use serde::Serialize;
pub use statistics::{Estimate, Test, Verdict};
use statistics::{
    MIN_SEEDS, Strata, bootstrap, interquartile_mean, judge, mean, mean_difference, median,
    probability_of_improvement,
};
pub(crate) use words::{Table, frames_text};

const DRAWS: usize = 10_000;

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
    /// What the curves are of. By default, each level's own `score`
    #[arg(long, value_enum, ignore_case = true)]
    pub score: Option<Measure>,
    /// The score that counts as solved. By default the runs' target, or else a success of 0.99
    #[arg(long, value_name = "X")]
    pub threshold: Option<f64>,
    /// The arm that the others are held against. By default, the first
    #[arg(long, value_name = "NAME")]
    pub baseline: Option<String>,
    /// Takes all the runs for arms of one task of this name, even where their environments differ
    #[arg(long, value_name = "NAME")]
    pub task: Option<String>,
}

#[derive(Debug, Serialize)]
pub struct Comparison {
    pub format: u32,
    pub metric: Metric,
    /// The return, if any level is scored by that. Figures that are named after success are then of the return.
    pub score: Measure,
    /// The lowest of the levels'. Infinite where there is none.
    pub threshold: f64,
    pub levels: Vec<Level>,
    /// For each level.
    pub scales: Vec<Scale>,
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

/// How one level is scored, and how its scores are brought to the scale on which levels are pooled.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Scale {
    pub score: Measure,
    /// Infinite where there is none.
    pub threshold: f64,
    /// The scores that count as 0 and as 1. For a success rate, and for a level on its own, they are 0 and 1.
    pub low: f64,
    pub high: f64,
    /// The frames that count as 1: those compared or, for a level on its own, 1.
    pub frames: f64,
}

#[derive(Debug, Serialize)]
pub struct ArmResult {
    pub name: String,
    /// Whether its policy gets labels as inputs.
    pub oracle: bool,
    /// How many are compared.
    pub runs: usize,
    /// `None` for the baseline, and where the runs cannot support one.
    pub verdict: Option<Verdict>,
    /// Why they cannot.
    pub no_verdict: Option<String>,
    /// The settings in which the arms differ.
    pub settings: BTreeMap<String, String>,
    /// Over all the levels, on their common scale.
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
    /// Differences of means, on the levels' common scale.
    pub final_success_difference: Estimate,
    pub auc_difference: Estimate,
    /// The difference of the mean frames to the threshold, with an unsolved run at the frames compared.
    pub frames_difference: Estimate,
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
    /// `finished`, `unfinished`, or `failed` for one that has diverged.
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
    let records = finding::find(paths, &mut notes)?;
    let (names, mut groups) = arms::group(records, options, &mut notes)?;
    let settle = |(place, level)| Footing::settle(&mut groups, place, level, options, &mut notes);
    let footings: Vec<Footing> = names.into_iter().enumerate().map(settle).collect::<Result<_>>()?;
    groups.iter().for_each(|group| skills::note_problems(group, &footings, &mut notes));
    let obstacles: Vec<Option<String>> =
        groups.iter().map(|group| obstacle(group, &groups[0], &footings)).collect();
    let scale = |(place, footing)| {
        Scale::of(footing, groups.iter().flat_map(|group| &group.runs[place]), footings.len())
    };
    let scales: Vec<Scale> = footings.iter().enumerate().map(scale).collect();
    let mut arms: Vec<ArmResult> =
        groups.into_par_iter().map(|group| ArmResult::of(group, &footings, &scales)).collect();
    arms.iter_mut().zip(obstacles).skip(1).for_each(|(arm, obstacle)| arm.no_verdict = obstacle);
    hold_against_baseline(&mut arms, &scales, options.metric);
    let has_returns = scales.iter().any(|scale| scale.score == Measure::Return);
    let mut comparison = Comparison {
        format: 1,
        metric: options.metric,
        score: if has_returns { Measure::Return } else { Measure::Success },
        threshold: scales.iter().map(|scale| scale.threshold).fold(f64::INFINITY, f64::min),
        levels: footings
            .iter()
            .map(|footing| Level { name: footing.level.clone(), frames: footing.end() })
            .collect(),
        scales,
        arms,
        notes: notes.lines().collect(),
        conclusions: Vec::new(),
    };
    comparison.conclusions = comparison.conclude(notes.has_left_out_any());
    Ok(comparison)
}

fn obstacle(group: &Group, baseline: &Group, footings: &[Footing]) -> Option<String> {
    let mut levels = footings.iter().zip(group.runs.iter().zip(&baseline.runs));
    levels.find_map(|(footing, (own, theirs))| footing.obstacle(own, theirs))
}

/// Gives a contrast to each arm that can be compared with the first, and a verdict to those with enough seeds.
fn hold_against_baseline(arms: &mut [ArmResult], scales: &[Scale], metric: Metric) {
    let (baseline, others) = arms.split_first_mut().expect("there is a run");
    let others: Vec<&mut ArmResult> = others.iter_mut().filter(|arm| arm.no_verdict.is_none()).collect();
    // Higher is better.
    let merit = |arm: &ArmResult| {
        let sign = if metric == Metric::Frames { -1.0 } else { 1.0 };
        strata(&arm.seeds, scales, |run, scale| sign * scale.figure(run, metric))
    };
    let merits: Vec<Strata> = others.iter().map(|arm| merit(arm)).collect();
    let tests = judge(&merit(baseline), &merits);
    others.into_par_iter().zip(&merits).zip(tests).for_each(|((arm, own), test)| {
        let figures = |metric| {
            [&*arm, baseline].map(|arm| strata(&arm.seeds, scales, |run, scale| scale.figure(run, metric)))
        };
        let difference = |metric| {
            let [own, theirs] = figures(metric);
            mean_difference(&own, &theirs)
        };
        let ratio = |[own, theirs]: [&Strata; 2]| {
            if mean(own) == mean(theirs) { 1.0 } else { mean(own) / mean(theirs) }
        };
        let improvement = |[own, theirs]: [&Strata; 2]| probability_of_improvement(own, theirs);
        arm.against_baseline = Some(Contrast {
            final_success_difference: difference(Metric::Final),
            auc_difference: difference(Metric::Auc),
            frames_difference: difference(Metric::Frames),
            frames_ratio: bootstrap(figures(Metric::Frames).each_ref(), DRAWS, ratio),
            probability_of_improvement: bootstrap([own, &merit(baseline)], DRAWS, improvement),
            test,
        });
        arm.verdict = test.verdict;
        if arm.verdict.is_none() {
            let short = if arm.fewest_seeds() <= baseline.fewest_seeds() { &*arm } else { &*baseline };
            arm.no_verdict = Some(format!(
                "that takes {MIN_SEEDS} seeds of each arm on each level, and {} has {}",
                short.name,
                short.fewest_seeds()
            ));
        }
    });
}

impl Scale {
    /// Among several levels, a return runs from the lowest that any run has had to the highest. That treats all the
    /// arms alike, so the permutation test stays exact.
    fn of<'a>(footing: &Footing, runs: impl Iterator<Item = &'a Record>, levels: usize) -> Self {
        let frames = if levels == 1 { 1.0 } else { footing.end().max(1.0) };
        let scale = Self { frames, ..Self::own(footing) };
        if levels == 1 || footing.measure == Measure::Success {
            return scale;
        }
        let scores = runs.flat_map(|run| {
            footing.curve(run).0.into_iter().map(|point| point.1).chain([footing.final_score(run)])
        });
        let (low, high) =
            scores.fold((f64::MAX, f64::MIN), |(low, high), score| (score.min(low), score.max(high)));
        Self { low, high, ..scale }
    }

    /// Leaves a level's figures as they are.
    fn own(footing: &Footing) -> Self {
        Self { score: footing.measure, threshold: footing.threshold, low: 0.0, high: 1.0, frames: 1.0 }
    }

    fn figure(&self, run: &RunResult, metric: Metric) -> f64 {
        let scaled =
            |score: f64| if self.high > self.low { (score - self.low) / (self.high - self.low) } else { 0.0 };
        match metric {
            Metric::Auc => scaled(run.auc),
            Metric::Final => scaled(run.final_success),
            Metric::Frames => run.frames / self.frames,
        }
    }
}

impl ArmResult {
    fn of(group: Group, footings: &[Footing], scales: &[Scale]) -> Self {
        let oracle = group.runs.iter().flatten().any(|run| run.config.is_oracle());
        let levels = group.runs.into_iter().zip(footings);
        let seeds: Vec<RunResult> = levels
            .flat_map(|(runs, footing)| runs.into_iter().map(|run| RunResult::of(run, footing)))
            .collect();
        let levels: Vec<Figures> = by_level(&seeds)
            .zip(footings)
            .map(|(runs, footing)| Figures::of(runs, &[Scale::own(footing)]))
            .collect();
        Self {
            name: group.name,
            oracle,
            runs: seeds.len(),
            verdict: None,
            no_verdict: None,
            settings: group.settings,
            overall: if levels.len() == 1 { levels[0].clone() } else { Figures::of(&seeds, scales) },
            levels,
            against_baseline: None,
            seeds,
        }
    }

    /// Its name, which says so if it is an oracle.
    pub(crate) fn title(&self) -> String {
        let mark = if self.oracle && !self.name.to_lowercase().contains("oracle") { " (oracle)" } else { "" };
        format!("{}{mark}", self.name)
    }

    pub(crate) fn by_level(&self) -> impl Iterator<Item = &[RunResult]> {
        by_level(&self.seeds)
    }

    fn fewest_seeds(&self) -> usize {
        self.by_level().map(<[_]>::len).min().unwrap_or(0)
    }
}

fn by_level(runs: &[RunResult]) -> impl Iterator<Item = &[RunResult]> {
    runs.chunk_by(|run, next| run.level == next.level)
}

fn strata(runs: &[RunResult], scales: &[Scale], figure: impl Fn(&RunResult, &Scale) -> f64) -> Strata {
    by_level(runs)
        .zip(scales)
        .map(|(runs, scale)| runs.iter().map(|run| figure(run, scale)).collect())
        .collect()
}

impl Figures {
    fn of(runs: &[RunResult], scales: &[Scale]) -> Self {
        let typical = |metric| {
            let sample = strata(runs, scales, |run, scale| scale.figure(run, metric));
            bootstrap([&sample], DRAWS, |[sample]| interquartile_mean(sample))
        };
        let frames =
            median(&strata(runs, scales, |run, _| if run.solved { run.frames } else { f64::INFINITY }));
        Self {
            final_success: typical(Metric::Final),
            auc: typical(Metric::Auc),
            solved: runs.iter().filter(|run| run.solved).count(),
            median_frames: frames.is_finite().then_some(frames),
        }
    }
}

impl RunResult {
    fn of(run: Record, footing: &Footing) -> Self {
        let curve = footing.curve(&run);
        let solved = curve.0.iter().find(|point| point.1 >= footing.threshold).map(|point| point.0);
        Self {
            level: footing.level.clone(),
            seed: run.config.seed,
            path: run.path.display().to_string(),
            state: match run.state {
                State::Finished(_) => "finished",
                State::Unfinished(_) => "unfinished",
                State::Diverged(_) => "failed",
            },
            final_success: footing.final_score(&run),
            auc: curve.mean_between(footing.shared[0], footing.end()),
            frames: solved.unwrap_or(footing.end()),
            solved: solved.is_some(),
            success: curve,
            heads: run.heads,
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
