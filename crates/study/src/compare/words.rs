//! A comparison as tables and sentences, which the terminal and the report share.

use std::fmt;

use auxrl_experiment::Measure;

use super::{ArmResult, Comparison, Estimate, Figures, Metric, RunResult, Scale, Verdict};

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
    let suffix = if frames.is_finite() { suffix } else { "" };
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
    frames_gain: Show,
    /// The last score's name, its gain's as a heading, and its gain's in a sentence.
    names: [&'static str; 3],
}

const SUCCESS: Style = Style {
    last: |share| Measure::Success.text(share),
    area: |area| format!("{area:.3}"),
    last_gain: |gain| format!("{:+.1}", 100.0 * gain),
    area_gain: |gain| format!("{gain:+.3}"),
    frames_gain: |gain| format!("{}{}", if gain < 0.0 { "-" } else { "+" }, frames_text(gain.abs())),
    names: ["Final success", "Final success, points", "final success, in points,"],
};

const RETURN: Style = {
    let plain: Show = |value| Measure::Return.text(value);
    let gain: Show = |gain| format!("{}{}", if gain >= 0.0 { "+" } else { "" }, Measure::Return.text(gain));
    let names = ["Final return", "Final return", "final return"];
    Style { last: plain, area: plain, last_gain: gain, area_gain: gain, names, ..SUCCESS }
};

/// For levels that are pooled, of which some are scored by their returns.
const SCALED: Style = Style {
    last: SUCCESS.area,
    last_gain: SUCCESS.area_gain,
    names: ["Final score", "Final score", "final score"],
    ..SUCCESS
};

impl Scale {
    fn style(&self) -> Style {
        if self.score == Measure::Success { SUCCESS } else { RETURN }
    }

    /// `None` where there is no threshold.
    fn solved_name(&self) -> Option<String> {
        self.threshold.is_finite().then(|| match self.score {
            Measure::Success => format!("Frames to {}%", (self.threshold * 1e6).round() / 1e4),
            Measure::Return => format!("Frames to {}", self.threshold),
        })
    }
}

impl Table {
    /// Leaves out the columns that have no name.
    fn of(title: String, header: &[Option<&str>], rows: impl Iterator<Item = Vec<String>>) -> Self {
        let named = |row: Vec<String>| {
            row.into_iter().zip(header).filter_map(|(cell, name)| name.map(|_| cell)).collect()
        };
        Self {
            title,
            header: header.iter().flatten().map(|&name| name.into()).collect(),
            rows: rows.map(named).collect(),
        }
    }
}

impl Comparison {
    fn is_rescaled(&self) -> bool {
        self.levels.len() > 1 && self.score == Measure::Return
    }

    /// The style of figures over all the levels.
    fn style(&self) -> Style {
        match self.levels.len() {
            1 => self.scales[0].style(),
            _ => {
                Style { frames_gain: SUCCESS.area_gain, ..if self.is_rescaled() { SCALED } else { SUCCESS } }
            }
        }
    }

    fn has_thresholds(&self) -> bool {
        self.scales.iter().all(|scale| scale.threshold.is_finite())
    }

    /// The arms, on each level and then on all together, and the contrasts with the baseline.
    pub(crate) fn tables(&self) -> Vec<Table> {
        let levels = self.levels.iter().zip(&self.scales).enumerate().map(|(index, (level, scale))| {
            let title = format!("{}, over {} frames", level.name, frames_text(level.frames));
            self.arm_table(title, scale.style(), scale.solved_name().as_deref(), |arm| {
                (&arm.levels[index], arm.by_level().nth(index).unwrap_or_default())
            })
        });
        let together = (self.levels.len() > 1).then(|| {
            let solved_name = self.has_thresholds().then_some("Frames to the threshold");
            self.arm_table("All the levels".into(), self.style(), solved_name, |arm| {
                (&arm.overall, &arm.seeds)
            })
        });
        levels.chain(together).chain(Some(self.contrasts()).filter(|table| !table.rows.is_empty())).collect()
    }

    fn arm_table(
        &self,
        title: String,
        style: Style,
        solved_name: Option<&str>,
        part: impl Fn(&ArmResult) -> (&Figures, &[RunResult]),
    ) -> Table {
        let row = |arm: &ArmResult| {
            let (figures, runs) = part(arm);
            let median = figures
                .median_frames
                .map_or(String::new(), |frames| format!(", median {}", frames_text(frames)));
            vec![
                arm.title(),
                runs.len().to_string(),
                with_interval(figures.final_success, style.last),
                with_interval(figures.auc, style.area),
                format!("{} of {} solved{median}", figures.solved, runs.len()),
            ]
        };
        let header =
            [Some("Arm"), Some("Runs"), Some(style.names[0]), Some("Area under the curve"), solved_name];
        Table::of(title, &header, self.arms.iter().map(row))
    }

    fn contrasts(&self) -> Table {
        let style = self.style();
        let rows = self.arms.iter().filter_map(|arm| {
            let contrast = arm.against_baseline.as_ref()?;
            Some(vec![
                arm.title(),
                with_interval(contrast.final_success_difference, style.last_gain),
                with_interval(contrast.auc_difference, style.area_gain),
                with_interval(contrast.frames_ratio, RATIO),
                with_interval(contrast.probability_of_improvement, RATIO),
                contrast.test.adjusted_p.map_or("-".into(), p_text),
            ])
        });
        let ratio = self.has_thresholds().then_some("Ratio of frames");
        let header = [
            Some("Arm"),
            Some(style.names[1]),
            Some("Area"),
            ratio,
            Some("P(improvement)"),
            Some("p (Holm)"),
        ];
        Table::of(format!("Differences in means, against {}", self.arms[0].title()), &header, rows)
    }

    pub(crate) fn seed_tables(&self) -> impl Iterator<Item = Table> {
        self.levels.iter().zip(&self.scales).enumerate().map(|(index, (level, scale))| {
            let style = scale.style();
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
                vec![arm.title(), seed, (style.last)(run.final_success), (style.area)(run.auc), frames]
            });
            let solved_name = scale.solved_name();
            let header =
                [Some("Arm"), Some("Seed"), Some(style.names[0]), Some("Area"), solved_name.as_deref()];
            Table::of(format!("Every seed on {}", level.name), &header, rows)
        })
    }

    /// What the figures of the tables are.
    pub(crate) fn legend(&self) -> String {
        let rescaled =
            self.levels.iter().zip(&self.scales).filter(|(_, scale)| scale.score == Measure::Return);
        let ranges = rescaled.map(|(level, scale)| {
            format!("{} to {} on {}", scale.score.text(scale.low), scale.score.text(scale.high), level.name)
        });
        let rule = format!(
            " To pool the levels, each return is scaled so that the lowest of any run is 0 and the highest 1: {}.",
            ranges.collect::<Vec<_>>().join("; ")
        );
        format!(
            "An arm's scores and areas are interquartile means over its seeds. Brackets are 95% intervals.{}",
            if self.is_rescaled() { &rule } else { "" }
        )
    }

    pub(super) fn conclude(&self, is_partial: bool) -> Vec<String> {
        let baseline = self.arms[0].title();
        let alone = (self.arms.len() == 1).then(|| format!("No verdict: {baseline} is the only arm."));
        let caveat = if is_partial { " Some runs were left out; see the notes." } else { "" };
        let sentence = |arm: &ArmResult| match &arm.no_verdict {
            Some(reason) => Some(format!("No verdict on {}: {reason}.", arm.title())),
            None => Some(self.verdict_sentence(arm)? + caveat),
        };
        self.arms.iter().filter_map(sentence).chain(alone).collect()
    }

    /// `None` for an arm that has no verdict.
    fn verdict_sentence(&self, arm: &ArmResult) -> Option<String> {
        let contrast = arm.against_baseline.as_ref()?;
        let style = self.style();
        let name = arm.title();
        let baseline = self.arms[0].title();
        let opening = match arm.verdict? {
            Verdict::Helps => format!("{name} helps, against {baseline}"),
            Verdict::Hurts => format!("{name} hurts, against {baseline}"),
            Verdict::Unclear => format!("These runs cannot tell {name} from {baseline}"),
        };
        let frames = if self.levels.len() == 1 {
            "number of frames to the threshold"
        } else {
            "share of the frames taken to the threshold"
        };
        let (quantity, Estimate { value, low, high }, show) = match self.metric {
            Metric::Auc => ("area under the curve", contrast.auc_difference, style.area_gain),
            Metric::Final => (style.names[2], contrast.final_success_difference, style.last_gain),
            Metric::Frames => (frames, contrast.frames_difference, style.frames_gain),
        };
        let scale =
            if self.is_rescaled() && self.metric != Metric::Frames { ", on a scale of 0 to 1," } else { "" };
        let p = contrast.test.adjusted_p?;
        let correction = if p > contrast.test.p { " after Holm's correction" } else { "" };
        Some(format!(
            "{opening}: the mean {quantity}{scale} differs by {} (95% interval {} to {}; p = {}{correction}).",
            show(value),
            show(low),
            show(high),
            p_text(p)
        ))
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
        writeln!(f, "{}\n", self.legend())?;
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
