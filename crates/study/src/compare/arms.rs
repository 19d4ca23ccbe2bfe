//! Lays runs out by arm and level, and leaves out those that cannot be compared.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, anyhow, ensure};
use auxrl_core::names::suggest;
use auxrl_experiment::Measure;

use super::record::Record;
use super::settings::{Arm, sort_into_arms};
use super::{CompareOptions, Notes, environments};

pub struct Group {
    pub name: String,
    /// The settings in which the arms differ.
    pub settings: BTreeMap<String, String>,
    /// For each level.
    pub runs: Vec<Vec<Record>>,
}

/// Where a run goes: its arm's place among the arms, and what else sets its group apart.
type GroupKey = (usize, Option<String>);

/// Gives the names of the levels, and the arms. The baseline comes first: the one named, or else the first run's.
pub fn group(
    mut records: Vec<Record>,
    options: &CompareOptions,
    notes: &mut Notes,
) -> Result<(Vec<String>, Vec<Group>)> {
    environments::tell_apart(&mut records, options.task.as_deref());
    let records = without_damaged(records, options.score, notes);
    ensure!(!records.is_empty(), "there is no run to compare yet{}", notes.after_an_error());
    let (arms, places) = sort_into_arms(&records);
    let variants_are_levels = has_variant_with_every_arm(&records, &places, arms.len());
    let level_of = |record: &Record| match &record.environment.variant {
        Some(variant) if variants_are_levels && !record.environment.is_of_task => {
            format!("{} ({variant})", record.environment.level)
        }
        _ => record.environment.level.clone(),
    };
    let mut levels: Vec<String> = Vec::new();
    for level in records.iter().map(level_of) {
        levels.extend((!levels.contains(&level)).then_some(level));
    }
    let mut keys: Vec<GroupKey> = Vec::new();
    let mut groups: Vec<Group> = Vec::new();
    for (record, place) in records.into_iter().zip(places) {
        let is_in_level = variants_are_levels && !record.environment.is_of_task;
        let key = (place, record.environment.variant.clone().filter(|_| !is_in_level));
        let index = keys.iter().take_while(|known| **known != key).count();
        if index == keys.len() {
            let Arm { name, settings } = arms[place].clone();
            let name = key.1.as_ref().map_or(name.clone(), |variant| format!("{name} on {variant}"));
            let runs = levels.iter().map(|_| Vec::new()).collect();
            groups.push(Group { name: name.replace(char::is_control, " "), settings, runs });
            keys.push(key);
        }
        let name = level_of(&record);
        groups[index].runs[levels.iter().take_while(|level| **level != name).count()].push(record);
    }
    if let Some(name) = &options.baseline {
        let names = groups.iter().map(|group| group.name.as_str());
        let unknown = || anyhow!("there is no arm `{name}`; {}", suggest(name, names.clone()));
        let first = names.clone().position(|own| own == name).ok_or_else(unknown)?;
        groups[..=first].rotate_right(1);
    }
    for index in (0..levels.len()).rev() {
        let lacking = groups.iter().filter(|group| group.runs[index].is_empty());
        let lacking: Vec<&str> = lacking.map(|group| group.name.as_str()).collect();
        if !lacking.is_empty() {
            let which = format!("{} (none of {})", levels.remove(index), lacking.join("; "));
            notes.add("Left out, as not every arm has a run on it", which);
            groups.iter_mut().for_each(|group| drop(group.runs.remove(index)));
        }
    }
    ensure!(
        !levels.is_empty(),
        "no level has runs of every arm. If the environments are meant as arms of one task, add `--task NAME`{}",
        notes.after_an_error()
    );
    Ok((levels, groups))
}

/// Environments that share a name are levels of their own if the arms can be compared on one of them. Otherwise the
/// environment is all that some arms differ in, and it goes into their names.
fn has_variant_with_every_arm(records: &[Record], places: &[usize], arms: usize) -> bool {
    let mut arms_by_variant: BTreeMap<_, BTreeSet<usize>> = BTreeMap::new();
    for (Record { environment, .. }, &place) in records.iter().zip(places) {
        arms_by_variant.entry((&environment.level, &environment.variant)).or_default().insert(place);
    }
    let has_levels = records.iter().any(|record| record.environment.level != records[0].environment.level);
    (arms > 1 || has_levels) && arms_by_variant.values().any(|own| own.len() == arms)
}

/// The measure that the runs of one level are judged by: the return, if any of them says so.
pub fn measure_of<'a>(mut runs: impl Iterator<Item = &'a Record>) -> Measure {
    if runs.any(|run| run.config.score == Measure::Return) { Measure::Return } else { Measure::Success }
}

fn without_damaged(mut records: Vec<Record>, score: Option<Measure>, notes: &mut Notes) -> Vec<Record> {
    let levels: BTreeSet<String> = records.iter().map(|record| record.environment.level.clone()).collect();
    for level in levels {
        let runs = records.iter().filter(|record| record.environment.level == level);
        let measure = score.unwrap_or(measure_of(runs.clone()));
        let mut frames: Vec<f64> =
            runs.flat_map(|run| &run.validations(measure).0).map(|point| point.0).collect();
        frames.sort_unstable_by(f64::total_cmp);
        frames.dedup();
        records
            .retain(|record| record.environment.level != level || is_whole(record, measure, &frames, notes));
    }
    records
}

fn is_whole(record: &Record, measure: Measure, frames: &[f64], notes: &mut Notes) -> bool {
    let path = record.path.display();
    if record.is_unfinished() && record.last_frames() == 0.0 {
        notes.add("Left out, with no validation of a trained policy yet", path.to_string());
        return false;
    }
    let checked = record.check(measure, frames);
    match &checked {
        Err(damage) => notes.add("Left out, damaged", format!("{path} ({damage})")),
        Ok(()) if record.is_torn => notes.add("The torn last line of the log was ignored", path.to_string()),
        Ok(()) => {}
    }
    checked.is_ok()
}
