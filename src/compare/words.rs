//! A comparison as tables and sentences, which the terminal and the report share.

use std::fmt;

use super::statistics::{MIN_SEEDS, fewest_seeds};
use super::{ArmResult, Comparison, Estimate, Figures, Metric, RunResult, Verdict};
use crate::Measure;

pub struct Table {
    pub title: String,
    pub header: Vec<String>,
    pub rows: Vec<Vec<String>>,
}

/// Such as `850k` or `1.25M`.
pub fn frames_text(frames: f64) -> String {
    let (scale, suffix) = [(1e9, "G"), (1e6, "M"), (1e3, "k")]
        .into_iter()
        .find(|unit| frames >= 0.9995 * unit.0)
        .unwrap_or((1.0, ""));
    let value = frames / scale;
    let digits = format!("{value:.*}", if value < 10.0 { 2 } else { usize::from(value < 100.0) });
    format!(
        "{}{suffix}",
        if digits.contains('.') { digits.trim_end_matches('0').trim_end_matches('.') } else { &digits }
    )
}

fn with_interval(Estimate { value, low, high }: Estimate, show: impl Fn(f64) -> String) -> String {
    format!("{} [{}, {}]", show(value), show(low), show(high))
}

fn p_text(p: f64) -> String {
    format!("{p:.*}", (1.0 - p.log10().floor()).clamp(2.0, 9.0) as usize)
}

type Show = fn(f64) -> String;

const RATIO: Show = |ratio| format!("{ratio:.2}");

/// How the figures of one measure are written.
struct Style {
    last: Show,
    area: Show,
    last_gain: Show,
    area_gain: Show,
    /// The last score's name, its gain's as a heading, and its gain's in a sentence.
    names: [&'static str; 3],
}

const SUCCESS: Style = Style {
    last: |share| Measure::Success.text(share),
    area: |area| format!("{area:.3}"),
    last_gain: |gain| format!("{:+.1}", 100.0 * gain),
    area_gain: |gain| format!("{gain:+.3}"),
    names: ["Final success", "Final success, points", "final success, in points, differs by"],
};

const RETURN: Style = {
    let plain: Show = |value| Measure::Return.text(value);
    let gain: Show = |gain| format!("{}{}", if gain >= 0.0 { "+" } else { "" }, Measure::Return.text(gain));
    let names = ["Final return", "Final return", "the final return differs by"];
    Style { last: plain, area: plain, last_gain: gain, area_gain: gain, names }
};

impl Comparison {
    fn style(&self) -> Style {
        if self.score == Measure::Success { SUCCESS } else { RETURN }
    }

    fn solved_name(&self) -> String {
        match self.score {
            Measure::Success => format!("Frames to {}%", (self.threshold * 1e6).round() / 1e4),
            Measure::Return => format!("Frames to {}", self.threshold),
        }
    }

    /// Leaves out a column of frames to the threshold, where there is none.
    fn table(
        &self,
        title: String,
        header: &[&str],
        rows: impl Iterator<Item = Vec<String>>,
        frames: usize,
    ) -> Table {
        let trim = |mut row: Vec<String>| {
            if self.threshold.is_infinite() {
                row.remove(frames);
            }
            row
        };
        Table {
            title,
            header: trim(header.iter().map(|&name| name.into()).collect()),
            rows: rows.map(trim).collect(),
        }
    }

    /// The arms, on each level and then on all together, and the contrasts with the baseline.
    pub(crate) fn tables(&self) -> Vec<Table> {
        let table = |title: String, part: &dyn Fn(&ArmResult) -> (&Figures, &[RunResult])| {
            let row = |arm: &ArmResult| {
                let (figures, runs) = part(arm);
                let median = figures
                    .median_frames
                    .map_or(String::new(), |frames| format!(", median {}", frames_text(frames)));
                let solved = format!("{} of {} solved{median}", figures.solved, runs.len());
                vec![
                    arm.name.clone(),
                    runs.len().to_string(),
                    with_interval(figures.final_success, self.style().last),
                    with_interval(figures.auc, self.style().area),
                    solved,
                ]
            };
            let header = ["Arm", "Runs", self.style().names[0], "Area under the curve", &self.solved_name()];
            self.table(title, &header, self.arms.iter().map(row), 4)
        };
        let levels = self.levels.iter().enumerate().map(|(index, level)| {
            let title = format!("{}, over {} frames", level.name, frames_text(level.frames));
            table(title, &|arm| (&arm.levels[index], arm.by_level().nth(index).unwrap_or_default()))
        });
        let together = (self.levels.len() > 1)
            .then(|| table("All the levels".into(), &|arm| (&arm.overall, &arm.seeds)));
        levels.chain(together).chain((self.arms.len() > 1).then(|| self.contrasts())).collect()
    }

    fn contrasts(&self) -> Table {
        let rows = self.arms.iter().filter_map(|arm| {
            let contrast = arm.against_baseline.as_ref()?;
            Some(vec![
                arm.name.clone(),
                with_interval(contrast.final_success_difference, self.style().last_gain),
                with_interval(contrast.auc_difference, self.style().area_gain),
                with_interval(contrast.frames_ratio, RATIO),
                with_interval(contrast.probability_of_improvement, RATIO),
                contrast.test.adjusted_p.map_or("-".into(), p_text),
            ])
        });
        let header = ["Arm", self.style().names[1], "Area", "Ratio of frames", "P(improvement)", "p (Holm)"];
        self.table(format!("Against {}", self.arms[0].name), &header, rows, 3)
    }

    pub(crate) fn seed_tables(&self) -> impl Iterator<Item = Table> {
        self.levels.iter().enumerate().map(|(index, level)| {
            let runs = self.arms.iter().flat_map(|arm| {
                arm.by_level().nth(index).unwrap_or_default().iter().map(move |run| (arm, run))
            });
            let rows = runs.map(|(arm, run)| {
                let frames =
                    format!("{}{}", if run.solved { "" } else { "not by " }, frames_text(run.frames));
                let seed = if run.state == "finished" {
                    run.seed.to_string()
                } else {
                    format!("{} ({})", run.seed, run.state)
                };
                vec![
                    arm.name.clone(),
                    seed,
                    (self.style().last)(run.final_success),
                    (self.style().area)(run.auc),
                    frames,
                ]
            });
            let header = ["Arm", "Seed", self.style().names[0], "Area", &self.solved_name()];
            self.table(format!("Every seed on {}", level.name), &header, rows, 4)
        })
    }

    pub(super) fn conclude(&self, is_partial: bool) -> Vec<String> {
        let baseline = &self.arms[0];
        let fewest = |arm: &ArmResult| fewest_seeds(&arm.strata(|run| run.auc));
        let sentences = self.arms.iter().filter_map(|arm| {
            let (name, other, contrast) = (&arm.name, &baseline.name, arm.against_baseline.as_ref()?);
            let (Some(verdict), Some(p)) = (arm.verdict, contrast.test.adjusted_p) else {
                let short = if fewest(arm) <= fewest(baseline) { arm } else { baseline };
                return Some(format!("No verdict on {name}: that takes {MIN_SEEDS} seeds of each arm on each level, and {} has {}.", short.name, fewest(short)));
            };
            let (what, Estimate { value, low, high }, show) = match self.metric {
                Metric::Auc => ("the area under the curve differs by", contrast.auc_difference, self.style().area_gain),
                Metric::Final => (self.style().names[2], contrast.final_success_difference, self.style().last_gain),
                Metric::Frames => ("the ratio of frames to the threshold is", contrast.frames_ratio, RATIO),
            };
            let opening = match verdict {
                Verdict::Helps => format!("{name} helps, against {other}"),
                Verdict::Hurts => format!("{name} hurts, against {other}"),
                Verdict::Unclear => format!("These runs cannot tell {name} from {other}"),
            };
            let caveat = if is_partial { " Some runs were left out; see the notes." } else { "" };
            Some(format!("{opening}: {what} {} (95% interval {} to {}; p = {}).{caveat}", show(value), show(low), show(high), p_text(p)))
        });
        let alone = (self.arms.len() == 1).then(|| format!("No verdict: {} is the only arm.", baseline.name));
        sentences.chain(alone).collect()
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rows = || [&self.header].into_iter().chain(&self.rows);
        let width = |column: usize| rows().map(|row| row[column].chars().count()).max().unwrap_or(0);
        let widths: Vec<usize> = (0..self.header.len()).map(width).collect();
        writeln!(f, "{}", self.title)?;
        rows().try_for_each(|row| {
            let line: String =
                row.iter().zip(&widths).map(|(cell, &width)| format!("  {cell:<width$}")).collect();
            writeln!(f, "{}", line.trim_end())
        })
    }
}

impl fmt::Display for Comparison {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.seed_tables().chain(self.tables()).try_for_each(|table| writeln!(f, "{table}"))?;
        writeln!(f, "Scores and areas are interquartile means, with 95% bootstrap intervals in brackets.\n")?;
        self.notes.iter().try_for_each(|note| writeln!(f, "{note}\n"))?;
        self.conclusions.iter().try_for_each(|sentence| writeln!(f, "{sentence}"))
    }
}

#[test]
fn frames_have_three_digits() {
    assert_eq!(
        [0.0, 512.0, 100_352.0, 999_999.0, 1_253_376.0, 30e6].map(frames_text),
        ["0", "512", "100k", "1M", "1.25M", "30M"]
    );
}
