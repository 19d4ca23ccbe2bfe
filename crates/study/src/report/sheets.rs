//! The figures of a report as CSV files.

use anyhow::Result;

use super::series::Chart;
use crate::compare::{Comparison, Estimate};

pub fn all(comparison: &Comparison, charts: &[Chart]) -> Result<Vec<(String, Vec<u8>)>> {
    let sheets =
        [("arms.csv", arms(comparison)), ("runs.csv", runs(comparison)), ("curves.csv", curves(charts))];
    sheets.into_iter().map(|(name, rows)| Ok((name.into(), encode(rows)?))).collect()
}

/// A spreadsheet would run text that starts like a formula, unless an apostrophe comes first.
fn text(text: &str) -> String {
    format!("{}{text}", if text.starts_with(['=', '+', '-', '@', '\t', '\r']) { "'" } else { "" })
}

fn number(value: Option<f64>) -> String {
    value.filter(|value| value.is_finite()).map_or(String::new(), |value| {
        if value.fract() == 0.0 { value.to_string() } else { (value as f32).to_string() }
    })
}

fn interval(estimate: Option<Estimate>) -> [String; 3] {
    [estimate.map(|all| all.value), estimate.map(|all| all.low), estimate.map(|all| all.high)].map(number)
}

fn header(names: &str) -> Vec<String> {
    let columns = |name: &str| match name.strip_suffix("[]") {
        Some(name) => ["", "_low", "_high"].map(|end| format!("{name}{end}")).into(),
        None => vec![name.into()],
    };
    names.split_whitespace().flat_map(columns).collect()
}

fn encode(rows: Vec<Vec<String>>) -> Result<Vec<u8>> {
    // Without this mark, spreadsheets misread accents.
    let mark = if rows.iter().flatten().all(|cell| cell.is_ascii()) { "" } else { "\u{feff}" };
    let mut writer = csv::Writer::from_writer(Vec::from(mark));
    rows.iter().try_for_each(|row| writer.write_record(row))?;
    Ok(writer.into_inner()?)
}

fn arms(comparison: &Comparison) -> Vec<Vec<String>> {
    let names = "arm runs verdict final_success[] auc[] solved median_frames final_success_difference[] \
                 auc_difference[] frames_ratio[] probability_of_improvement[] p adjusted_p frames_difference[]";
    let rows = comparison.arms.iter().map(|arm| {
        let figures = &arm.overall;
        let contrast = arm.against_baseline.as_ref();
        let verdict = arm.verdict.map_or(String::new(), |verdict| format!("{verdict:?}").to_lowercase());
        let mut row = vec![text(&arm.title()), arm.runs.to_string(), verdict];
        row.extend(
            [figures.final_success, figures.auc].into_iter().flat_map(|estimate| interval(Some(estimate))),
        );
        row.extend([figures.solved.to_string(), number(figures.median_frames)]);
        let estimates = contrast.map(|all| {
            [
                all.final_success_difference,
                all.auc_difference,
                all.frames_ratio,
                all.probability_of_improvement,
            ]
        });
        row.extend((0..4).flat_map(|index| interval(estimates.map(|estimates| estimates[index]))));
        row.extend(
            [contrast.map(|all| all.test.p), contrast.and_then(|all| all.test.adjusted_p)].map(number),
        );
        row.extend(interval(contrast.map(|all| all.frames_difference)));
        row
    });
    [header(names)].into_iter().chain(rows).collect()
}

fn runs(comparison: &Comparison) -> Vec<Vec<String>> {
    let rows = comparison.arms.iter().flat_map(|arm| {
        arm.seeds.iter().map(|run| {
            let [success, auc, frames] = [run.final_success, run.auc, run.frames].map(Some).map(number);
            vec![
                text(&arm.title()),
                text(&run.level),
                run.seed.to_string(),
                run.state.into(),
                success,
                auc,
                frames,
                run.solved.to_string(),
                text(&run.path),
            ]
        })
    });
    [header("arm level seed state final_success auc frames solved path")].into_iter().chain(rows).collect()
}

fn curves(charts: &[Chart]) -> Vec<Vec<String>> {
    let mut rows = vec![header("arm level tag frames value[]")];
    for (chart, line) in charts.iter().flat_map(|chart| chart.lines.iter().map(move |line| (chart, line))) {
        for &(frames, estimate) in &line.points {
            let start = [text(&line.arm), text(&chart.level), text(&chart.tag), number(Some(frames.round()))];
            rows.push(start.into_iter().chain(interval(Some(estimate))).collect());
        }
    }
    rows
}
