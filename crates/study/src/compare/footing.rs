//! Puts the runs of one level on an equal footing: the same frames, the same validations, and one kind of final score.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use auxrl_experiment::config::check_range;
use auxrl_experiment::{Config, Measure};

use super::arms::{Group, measure_of};
use super::record::{Record, State};
use super::{CompareOptions, Curve, Metric, Notes, frames_text};

const DEFAULT_THRESHOLD: f64 = 0.99;

pub struct Footing {
    pub level: String,
    pub measure: Measure,
    /// Infinite where there is none.
    pub threshold: f64,
    /// The frames of the validations that all the runs share. There is at least one.
    pub shared: Vec<f64>,
    /// Whether final scores are final evaluations, and not the last shared validation.
    pub has_final_evaluations: bool,
}

impl Footing {
    /// For the level at this place. It leaves out the runs that do not reach far enough.
    pub fn settle(
        groups: &mut [Group],
        place: usize,
        level: String,
        options: &CompareOptions,
        notes: &mut Notes,
    ) -> Result<Self> {
        let horizon = keep_comparable(groups, place, &level, notes);
        let runs: Vec<&Record> = groups.iter().flat_map(|group| &group.runs[place]).collect();
        let measure = options.score.unwrap_or(measure_of(runs.iter().copied()));
        let tolerance = runs.iter().map(|run| tolerance(&run.config)).fold(1.0, f64::max);
        let shared = shared_frames(&runs, measure, horizon, tolerance);
        ensure!(
            !shared.is_empty(),
            "no verdict is possible, as the runs on {level} share no validation; give them the same `eval_every`{}",
            notes.after_an_error()
        );
        let schedules: BTreeSet<_> = runs.iter().map(|run| schedule(&run.config)).collect();
        if schedules.len() > 1 {
            let which = format!("{level} ({} of them)", shared.len());
            notes.add(
                "Validated at different intervals, and compared at the validations that all share",
                which,
            );
        }
        let end = shared[shared.len() - 1];
        let has_final_evaluation = |run: &&Record| {
            matches!(run.state, State::Diverged(_))
                || run.final_evaluation(measure).is_some() && run.last_frames() < end + tolerance
        };
        let has_final_evaluations = runs.iter().all(has_final_evaluation);
        if !has_final_evaluations && runs.iter().any(|run| run.final_evaluation(measure).is_some()) {
            notes.add(
                "Final scores are the last shared validation, as not every run has a final evaluation there",
                level.clone(),
            );
        }
        let threshold = threshold(&runs, measure, options)?;
        Ok(Self { level, measure, threshold, shared, has_final_evaluations })
    }

    pub fn end(&self) -> f64 {
        self.shared[self.shared.len() - 1]
    }

    /// A run's validations, of those that all share. One that has ended early keeps its last.
    pub fn curve(&self, run: &Record) -> Curve {
        let own = run.validations(self.measure);
        Curve(self.shared.iter().map(|&frames| (frames, own.at(frames))).collect())
    }

    pub fn final_score(&self, run: &Record) -> f64 {
        let evaluation = run.final_evaluation(self.measure).filter(|_| self.has_final_evaluations);
        evaluation.unwrap_or(run.validations(self.measure).at(self.end()))
    }

    /// Why a difference between these two arms' runs could come from something other than the arms.
    pub fn obstacle(&self, arm: &[Record], baseline: &[Record]) -> Option<String> {
        let level = &self.level;
        let runs = || baseline.iter().chain(arm);
        let differs = |figure: fn(&Config) -> String| {
            let first = figure(&baseline[0].config);
            runs()
                .map(|run| figure(&run.config))
                .find(|own| *own != first)
                .map(|own| format!("{first} and {own}"))
        };
        let is_one_task = runs().all(|run| run.environment.is_of_task);
        if !is_one_task && arm[0].environment.variant != baseline[0].environment.variant {
            return Some(format!(
                "it was trained on another environment than the baseline, though both are called {level}. If that is \
                 the question, add `--task NAME`"
            ));
        }
        if let Some(values) = differs(|config| config.eval_episodes.to_string()) {
            return Some(format!(
                "the runs on {level} were validated on different episodes, with `eval_episodes` of {values}"
            ));
        }
        if let Some(values) = differs(|config| config.eval_cap.to_string()) {
            return Some(format!(
                "the episodes on {level} were cut at different lengths, with `eval_cap` of {values}"
            ));
        }
        let targets = differs(|config| format!("{:?}", [config.target_success, config.target_return]));
        let schedules = differs(|config| format!("{:?}", schedule(config)));
        let has_stopped = |run: &Record| run.has_stopped_at_target() && run.last_frames() < self.end();
        if targets.or(schedules).is_some() && runs().any(has_stopped) {
            return Some(format!(
                "some runs on {level} stopped at a target, and not all had the same target and the same `eval_every`"
            ));
        }
        (self.end() == 0.0).then(|| {
            format!(
                "the runs on {level} share no validation of a trained policy; give them the same `eval_every`"
            )
        })
    }
}

fn schedule(config: &Config) -> (u64, u64) {
    (config.eval_every, config.eval_spacing.to_bits())
}

/// A validation comes less than this many frames after it is due.
fn tolerance(config: &Config) -> f64 {
    let lag = if config.learners > 1 { config.eval_every / 2 } else { 0 };
    config.frames_per_update().max(lag) as f64
}

fn threshold(runs: &[&Record], measure: Measure, options: &CompareOptions) -> Result<f64> {
    let is_success = measure == Measure::Success;
    check_range("threshold", options.threshold, if is_success { 0.0..=1.0 } else { f64::MIN..=f64::MAX })?;
    let target =
        |run: &&Record| if is_success { run.config.target_success } else { run.config.target_return };
    let given = options.threshold.or(runs.iter().filter_map(target).reduce(f64::min));
    let threshold = given.unwrap_or(if is_success { DEFAULT_THRESHOLD } else { f64::INFINITY });
    ensure!(
        threshold.is_finite() || options.metric != Metric::Frames,
        "`--metric frames` needs a `--threshold`"
    );
    Ok(threshold)
}

/// The frames up to the `horizon` at which every run has a validation, or has already ended for good.
fn shared_frames(runs: &[&Record], measure: Measure, horizon: f64, tolerance: f64) -> Vec<f64> {
    let has_validation = |run: &&Record, frames: f64| {
        let points = &run.validations(measure).0;
        let next = points.get(points.partition_point(|point| point.0 < frames));
        next.is_none_or(|next| if frames == 0.0 { next.0 == 0.0 } else { next.0 < frames + tolerance })
    };
    let logged = runs.iter().flat_map(|run| &run.validations(measure).0).map(|point| point.0);
    let mut candidates: Vec<f64> = logged.filter(|&frames| frames < horizon).chain([horizon]).collect();
    candidates.sort_unstable_by(f64::total_cmp);
    candidates.dedup();
    candidates.retain(|&frames| runs.iter().all(|run| has_validation(run, frames)));
    candidates
}

/// Keeps the runs of a level that can be compared, and gives the frames over which they are: the shortest
/// budget or, where an arm has only unfinished runs, as far as all of those have come.
fn keep_comparable(groups: &mut [Group], place: usize, level: &str, notes: &mut Notes) -> f64 {
    let reach = |group: &Group| {
        let runs = &group.runs[place];
        let reaches = runs.iter().map(Record::reach);
        if runs.iter().all(Record::is_unfinished) {
            reaches.fold(f64::MAX, f64::min)
        } else {
            reaches.fold(0.0, f64::max)
        }
    };
    let horizon = groups.iter().map(reach).fold(f64::MAX, f64::min);
    for runs in groups.iter_mut().map(|group| &mut group.runs[place]) {
        runs.sort_by(|a, b| a.config.seed.cmp(&b.config.seed).then(b.reach().total_cmp(&a.reach())));
        let mut last_seed = None;
        runs.retain(|run| {
            let path = run.path.display();
            let at = frames_text(run.last_frames());
            if last_seed.replace(run.config.seed) == Some(run.config.seed) {
                notes.add("Left out, as another run of its arm has the same seed", path.to_string());
                return false;
            }
            match &run.state {
                State::Unfinished(Some(error)) if run.reach() < horizon => {
                    notes.add("Left out, as it failed", format!("{path} ({error})"))
                }
                _ if run.reach() < horizon => {
                    notes.add("Left out, unfinished", format!("{path} (at {at} frames)"))
                }
                State::Unfinished(_) => notes
                    .add("Unfinished, and compared as far as the others", format!("{path} (at {at} frames)")),
                State::Diverged(error) => notes.add(
                    "Diverged, and counted at its last validation from then on",
                    format!("{path} ({error})"),
                ),
                State::Finished(_) if run.last_frames() < horizon => notes.add(
                    "Stopped at its target, and counted at its last validation from then on",
                    format!("{path} (at {at} frames)"),
                ),
                // Budgets are rounded up to whole updates, which is no difference worth a note.
                State::Finished(_) if run.reach() > 1.01 * horizon => notes.add(
                    &format!("Longer than the {} frames compared on {level}", frames_text(horizon)),
                    format!("{path} ({at})"),
                ),
                State::Finished(_) => {}
            }
            run.reach() >= horizon
        });
    }
    horizon
}
