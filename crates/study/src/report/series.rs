//! Each arm's curves over its seeds.

use std::collections::BTreeSet;

use rayon::prelude::*;

use crate::compare::statistics::{bootstrap, interquartile_mean, quantile};
use crate::compare::{Comparison, Curve, Estimate, RunResult, tag_of};
use crate::study::folder_name;

pub const SUCCESS: &str = "eval/success_rate";
const RETURN: &str = "eval/return";
/// The most points of a curve of success, and the stretches that a head's noisier curves are averaged over.
const POINTS: usize = 100;
const STRETCHES: usize = 30;
const DRAWS: usize = 1000;

/// One tag on one level.
pub struct Chart {
    pub level: String,
    pub tag: String,
    pub lines: Vec<Line>,
}

pub struct Line {
    pub arm: String,
    /// The arm's place, which decides its colour.
    pub place: usize,
    pub runs: usize,
    /// By frames, the interquartile mean. Its band is a bootstrap interval for success, and otherwise the quartiles.
    pub points: Vec<(f64, Estimate)>,
}

impl Chart {
    /// The head and the name of the figure, unless it is success or a total.
    pub fn head(&self) -> Option<(&str, &str)> {
        self.tag.strip_prefix("aux/")?.rsplit_once('/')
    }

    pub fn is_drawn(&self) -> bool {
        [SUCCESS, RETURN].contains(&self.tag.as_str())
            || self.head().is_some_and(|(_, figure)| {
                ["skill", "accuracy", "l2", "grad_share", "grad_cosine"].contains(&figure)
            })
    }

    pub fn file_name(&self) -> String {
        let name = self
            .head()
            .map_or(if self.tag == RETURN { "return" } else { "success" }.into(), |(head, figure)| {
                format!("{head}_{figure}")
            });
        format!("{}_{}.svg", folder_name(&self.level), folder_name(&name))
    }
}

pub fn charts(comparison: &Comparison) -> Vec<Chart> {
    let mut wanted = Vec::new();
    for (index, level) in comparison.levels.iter().enumerate() {
        let arms: Vec<&[RunResult]> =
            comparison.arms.iter().filter_map(|arm| arm.by_level().nth(index)).collect();
        let tags: BTreeSet<&str> =
            arms.iter().copied().flatten().flat_map(|run| run.heads.keys().map(String::as_str)).collect();
        let score = tag_of(comparison.scales[index].score);
        wanted.extend([score].into_iter().chain(tags).map(|tag| (level, tag, arms.clone())));
    }
    let charts = wanted.into_par_iter().map(|(level, tag, arms)| {
        let is_score = [SUCCESS, RETURN].contains(&tag);
        let lines =
            arms.into_par_iter().zip(&comparison.arms).enumerate().filter_map(|(place, (runs, arm))| {
                let curves: Vec<&Curve> = runs
                    .iter()
                    .filter_map(|run| if is_score { Some(&run.success) } else { run.heads.get(tag) })
                    .collect();
                let points = if is_score { success } else { smoothed };
                (!curves.is_empty()).then(|| Line {
                    arm: arm.title(),
                    place,
                    runs: curves.len(),
                    points: points(&curves, level.frames),
                })
            });
        Chart { level: level.name.clone(), tag: tag.into(), lines: lines.collect() }
    });
    charts.collect()
}

/// At the validations, which all the runs share.
fn success(curves: &[&Curve], end: f64) -> Vec<(f64, Estimate)> {
    let frames: Vec<f64> = curves[0].0.iter().map(|point| point.0).filter(|&frames| frames < end).collect();
    let points = frames.iter().step_by(frames.len().div_ceil(POINTS).max(1)).chain([&end]).map(|&frames| {
        let values = vec![curves.iter().map(|curve| curve.at(frames)).collect()];
        (frames, bootstrap([&values], DRAWS, |[sample]| interquartile_mean(sample)))
    });
    points.collect()
}

/// Up to where the last run ends.
fn smoothed(curves: &[&Curve], end: f64) -> Vec<(f64, Estimate)> {
    let end =
        curves.iter().filter_map(|curve| curve.0.last()).map(|point| point.0).fold(1.0, f64::max).min(end);
    let stretches = curves.iter().map(|curve| curve.0.len()).fold(1, usize::max).min(STRETCHES);
    let edge = |stretch: usize| end * stretch as f64 / stretches as f64;
    let points = (0..stretches).map(|stretch| {
        let mut values: Vec<f64> =
            curves.iter().map(|curve| curve.mean_between(edge(stretch), edge(stretch + 1))).collect();
        values.sort_unstable_by(f64::total_cmp);
        let low = quantile(&values, 0.25);
        let high = quantile(&values, 0.75);
        (
            (edge(stretch) + edge(stretch + 1)) / 2.0,
            Estimate { value: interquartile_mean(&vec![values]), low, high },
        )
    });
    points.collect()
}
