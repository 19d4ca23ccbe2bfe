//! The report as one HTML page that needs no other file.

use std::collections::BTreeMap;

use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::series::Chart;
use crate::compare::{Comparison, Table};

const STYLE: &str = "
body { font: 16px/1.5 system-ui, sans-serif; color: #1c1e21; background: #fff; max-width: 68rem; margin: 2rem auto; padding: 0 1rem }
h2 { margin-top: 2.2rem } h3 { font-size: 1rem; margin-bottom: .3rem } p, li { overflow-wrap: anywhere }
.verdict { font-size: 1.1rem; border-left: 4px solid #0072b2; padding-left: .8rem }
.scroll { overflow-x: auto } table { border-collapse: collapse; font-variant-numeric: tabular-nums; font-size: .92rem }
th, td { text-align: left; padding: .25rem 1.2rem .25rem 0; border-bottom: 1px solid #ddd } td + td { white-space: nowrap }
.figures { display: grid; gap: 1rem; grid-template-columns: repeat(auto-fit, minmax(min(100%, 27rem), 1fr)) }
figure { margin: 0; max-width: 48rem } svg { width: 100%; height: auto } small { color: #555 } summary { cursor: pointer }
";

pub fn html(comparison: &Comparison, charts: &[Chart], figures: &[(&Chart, String)]) -> String {
    let drawn = |of_heads: bool| {
        html! {
            div.figures {
                @for (_, svg) in figures.iter().filter(|(chart, _)| chart.head().is_some() == of_heads) {
                    figure { (PreEscaped(svg)) }
                }
            }
        }
    };
    let levels: Vec<&str> = comparison.levels.iter().map(|level| level.name.as_str()).collect();
    let heads: Vec<Table> =
        levels.iter().map(|level| head_table(level, charts)).filter(|table| !table.rows.is_empty()).collect();
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { "Comparison on " (levels.join(", ")) }
                style { (PreEscaped(STYLE)) }
            }
            body {
                h1 { "Comparison on " (levels.join(", ")) }
                @for sentence in &comparison.conclusions { p.verdict { (sentence) } }
                (drawn(false))
                p { small { "Lines are interquartile means over seeds, and bands are 95% bootstrap intervals. " (comparison.legend()) } }
                @for part in comparison.tables() { (table(&part)) }
                @if !comparison.notes.is_empty() {
                    h2 { "Notes" }
                    ul { @for note in &comparison.notes { li { (note) } } }
                }
                @if !heads.is_empty() {
                    h2 { "Heads" }
                    @for part in &heads { (table(part)) }
                    p { small { "Bands span the middle half of the seeds. Skill runs from 0 for the label's prior to 1 for no error. Gradients are those on the shared layers, beside the algorithm's." } }
                    (drawn(true))
                }
                h2 { "Runs" }
                @if !comparison.arms[0].settings.is_empty() { (table(&settings_table(comparison))) }
                @for part in comparison.seed_tables() { (table(&part)) }
                h2 { "Method" }
                p { (METHOD) }
            }
        }
    };
    page.into_string()
}

const METHOD: &str = "A score is that of the most likely action on episodes that are never trained on. The area is the mean \
    height of the curve through the validations that all the runs share. A final score is from the evaluation on fresh \
    episodes that ends a run or, unless every run has one at the frames compared, from the last shared validation. An \
    unsolved run counts at the frames compared. The verdict is a two-sided, unpaired permutation test of the difference \
    in means within levels, at 5% after Holm's correction over the arms. A difference's interval holds the shifts that \
    this test, uncorrected, does not reject. Other intervals are percentiles of a bootstrap that draws each level's seeds \
    again; with few seeds they are too narrow.";

fn table(table: &Table) -> Markup {
    html! {
        h3 { (table.title) }
        div.scroll { table {
            tr { @for name in &table.header { th { (name) } } }
            @for row in &table.rows { tr { @for cell in row { td { (cell) } } } }
        } }
    }
}

/// Each head's last figures, in each arm that has it.
fn head_table(level: &str, charts: &[Chart]) -> Table {
    let mut columns = Vec::new();
    let mut rows = BTreeMap::<_, BTreeMap<&str, f64>>::new();
    for (chart, (head, figure)) in
        charts.iter().filter(|chart| chart.level == level).filter_map(|chart| Some((chart, chart.head()?)))
    {
        columns.push(figure);
        for line in &chart.lines {
            rows.entry((line.place, line.arm.as_str(), head))
                .or_default()
                .extend(line.points.last().map(|(_, point)| (figure, point.value)));
        }
    }
    columns.sort_unstable_by_key(|&figure| (figure != "skill", figure));
    columns.dedup();
    let row = |((_, arm, head), figures): ((_, &str, &str), BTreeMap<&str, f64>)| {
        let cells = columns
            .iter()
            .map(|column| figures.get(column).map_or(String::new(), |value| format!("{value:.3}")));
        [arm.into(), head.into()].into_iter().chain(cells).collect()
    };
    let header = ["Arm", "Head"].iter().chain(&columns).map(|name| name.replace('_', " ")).collect();
    Table { title: format!("At the end, on {level}"), header, rows: rows.into_iter().map(row).collect() }
}

fn settings_table(comparison: &Comparison) -> Table {
    let header = ["Arm".into()].into_iter().chain(comparison.arms[0].settings.keys().cloned()).collect();
    let rows = comparison
        .arms
        .iter()
        .map(|arm| [arm.title()].into_iter().chain(arm.settings.values().cloned()).collect());
    Table { title: "Settings in which the arms differ".into(), header, rows: rows.collect() }
}
