//! Groups runs into arms by their settings, and decides which runs and how many frames are compared.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, anyhow, ensure};
use auxrl_core::names::suggest;

use super::record::{Record, State};
use super::{Level, Notes, frames_text};
use crate::Config;
use crate::config::describe;
use crate::tasks::is_built_in;

/// Keys that tell seeds and levels apart, or that only decide what is measured, when a run stops, and rounding.
const NOT_OF_THE_ARM: [&str; 11] = [
    "seed",
    "env",
    "shards",
    "target_success",
    "target_return",
    "score",
    "eval_episodes",
    "eval_every",
    "eval_spacing",
    "log_every",
    "checkpoint_every",
];

/// Keys, and their values as they would be typed.
type Settings<'a> = Vec<(&'a str, String)>;

pub struct Group {
    pub name: String,
    /// Those in which the arms differ.
    pub settings: BTreeMap<String, String>,
    /// For each level, in the order of their seeds.
    pub runs: Vec<Vec<Record>>,
}

/// The baseline comes first: the arm of that name, or else the first run's.
pub fn group(
    mut records: Vec<Record>,
    baseline: Option<&str>,
    notes: &mut Notes,
) -> Result<(Vec<Level>, Vec<Group>)> {
    records.retain(|record| {
        let has_begun = record.reach() > 0.0;
        if !has_begun {
            notes.add("Left out, with no validation yet", record.path.display().to_string());
        }
        has_begun
    });
    ensure!(!records.is_empty(), "there is no run to compare yet{}", notes.after_an_error());
    let mut levels: Vec<String> = Vec::new();
    records.iter().for_each(|record| {
        levels.extend((!levels.contains(&record.config.env)).then(|| record.config.env.clone()))
    });
    let mut groups = by_settings(records, &levels);
    if let Some(name) = baseline {
        let unknown = || {
            anyhow!(
                "there is no arm `{name}`; {}",
                suggest(name, groups.iter().map(|group| group.name.as_str()))
            )
        };
        let first = groups.iter().position(|group| group.name == name).ok_or_else(unknown)?;
        groups[..=first].rotate_right(1);
    }
    let mut kept = Vec::new();
    for (index, name) in levels.into_iter().enumerate().rev() {
        let lacking: Vec<&str> = groups
            .iter()
            .filter(|group| group.runs[index].is_empty())
            .map(|group| group.name.as_str())
            .collect();
        if lacking.is_empty() {
            kept.insert(0, Level { frames: settle(&mut groups, index, &name, notes), name });
        } else {
            notes.add(
                "Left out, as not every arm has a run on it",
                format!("{name} (none of {})", lacking.join("; ")),
            );
            groups.iter_mut().for_each(|group| drop(group.runs.remove(index)));
        }
    }
    ensure!(!kept.is_empty(), "no level has runs of every arm{}", notes.after_an_error());
    Ok((kept, groups))
}

fn by_settings(records: Vec<Record>, levels: &[String]) -> Vec<Group> {
    let keys = Config::deciding_keys().filter(|key| !NOT_OF_THE_ARM.contains(key));
    let tables: Vec<Settings> = records.iter().map(|record| settings(&record.config, keys.clone())).collect();
    let level_of = |record: &Record| levels.iter().position(|level| *level == record.config.env).unwrap_or(0);
    // Some defaults depend on the level, so a key counts only if it varies among runs that could be one arm's.
    let varying = |scope: fn(&Record) -> Option<&String>| -> BTreeSet<&str> {
        let mut firsts = BTreeMap::new();
        let differences = records.iter().zip(&tables).flat_map(|(record, table)| {
            let algo = record.config.algo;
            let of_algos = firsts.entry((&record.config.env, scope(record))).or_insert_with(BTreeMap::new);
            let (first, algos) = (*of_algos.entry(algo).or_insert(table), of_algos.len());
            let differing = table.iter().zip(first).filter(|(own, first)| own != first).map(|(own, _)| own.0);
            // Each algorithm has its own defaults, which are no difference worth naming. Its heads are.
            differing.chain(["aux", "algo"].into_iter().filter(move |_| algos > 1))
        });
        differences.collect()
    };
    let (splitting, shown) = (varying(|record| record.arm.as_ref().map(|arm| &arm.1)), varying(|_| None));
    let mut identities: Vec<(Option<String>, Settings)> = Vec::new();
    let mut groups: Vec<Group> = Vec::new();
    for (record, table) in records.into_iter().zip(&tables) {
        let only = |keys: &BTreeSet<&str>| {
            table.iter().filter(|(key, _)| keys.contains(key)).cloned().collect::<Vec<_>>()
        };
        let arm = record.arm.as_ref().map(|arm| arm.1.clone());
        let identity = (arm.clone(), only(if arm.is_some() { &splitting } else { &shown }));
        let index = identities.iter().position(|known| *known == identity).unwrap_or_else(|| {
            let settings = only(&shown).into_iter().map(|(key, text)| (key.into(), text)).collect();
            let heads = table.iter().find(|(key, _)| *key == "aux").map_or("", |(_, heads)| heads);
            let name = arm.unwrap_or_else(|| describe("aux", heads));
            groups.push(Group { name, settings, runs: levels.iter().map(|_| Vec::new()).collect() });
            identities.push(identity);
            groups.len() - 1
        });
        groups[index].runs[level_of(&record)].push(record);
    }
    // Arms of one name are told apart by the settings in which they differ.
    let names: Vec<String> = groups.iter().map(|group| group.name.clone()).collect();
    for (group, (name, (_, own))) in groups.iter_mut().zip(names.iter().zip(&identities)) {
        let namesakes = identities
            .iter()
            .zip(&names)
            .filter(|(_, other)| *other == name)
            .map(|((_, settings), _)| settings);
        let differing =
            own.iter().filter(|setting| namesakes.clone().any(|settings| !settings.contains(setting)));
        group.name =
            differing.fold(name.clone(), |name, (key, text)| format!("{name} {}", describe(key, text)));
        group.name = group.name.replace(char::is_control, " ");
    }
    groups
}

/// One text for all the ways to type a head. Only the names of users' own labels can differ by their case.
fn plain_head(typed: &str, env: &str) -> String {
    let typed = typed.replace(char::is_whitespace, "");
    let (name, rest) = typed.split_at(typed.find([':', '@', '=']).unwrap_or(typed.len()));
    let (folded, rest) = (name.to_lowercase(), rest.to_lowercase());
    let name = if folded != name && is_built_in(env) { &folded } else { name };
    let (target, weight) = rest.split_once('=').unwrap_or((&rest, "1"));
    let mut parts: Vec<&str> = target.split('@').collect();
    parts[1..].sort_by_key(|&mark| (mark != "next", mark));
    let weight = weight.parse::<f32>().map_or(weight.into(), |number| number.to_string());
    format!("{name}{}{}", parts.join("@"), if weight == "1" { String::new() } else { format!("={weight}") })
}

fn settings<'a>(config: &Config, keys: impl Iterator<Item = &'a str>) -> Settings<'a> {
    let heads = config.aux.split(',').map(|head| plain_head(head, &config.env));
    let mut heads: Vec<String> = heads.filter(|head| !head.is_empty()).collect();
    heads.sort();
    let table = Config { aux: heads.join(","), ..config.clone() }.to_table();
    keys.map(|key| (key, Config::text_in(&table, key))).collect()
}

/// Keeps the runs of a level that can be compared, and gives the frames over which they are: the shortest
/// budget or, where an arm has only unfinished runs, as far as all of those have come.
fn settle(groups: &mut [Group], level: usize, name: &str, notes: &mut Notes) -> f64 {
    let reach = |group: &Group| {
        let (runs, reaches) = (&group.runs[level], group.runs[level].iter().map(Record::reach));
        match runs.iter().all(|run| run.state == State::Unfinished) {
            true => reaches.fold(f64::MAX, f64::min),
            false => reaches.fold(0.0, f64::max),
        }
    };
    let horizon = groups.iter().map(reach).fold(f64::MAX, f64::min);
    let mut schedules = BTreeSet::new();
    for runs in groups.iter_mut().map(|group| &mut group.runs[level]) {
        runs.sort_by(|a, b| a.config.seed.cmp(&b.config.seed).then(b.reach().total_cmp(&a.reach())));
        let mut last_seed = None;
        runs.retain(|run| {
            let (path, at) = (run.path.display(), frames_text(run.last_frames()));
            if last_seed.replace(run.config.seed) == Some(run.config.seed) {
                notes.add("Left out, as another run of its arm has the same seed", path.to_string());
                return false;
            }
            match &run.state {
                _ if run.reach() < horizon => {
                    notes.add("Left out, unfinished", format!("{path} (at {at} frames)"))
                }
                State::Unfinished => notes
                    .add("Unfinished, and compared as far as the others", format!("{path} (at {at} frames)")),
                State::Failed(error) => notes.add(
                    "Failed, and counted at its last validation from then on",
                    format!("{path} ({error})"),
                ),
                State::Finished if run.last_frames() < horizon => notes.add(
                    "Stopped at its target, and counted at its last validation from then on",
                    format!("{path} (at {at} frames)"),
                ),
                // Budgets are rounded up to whole updates, which is no difference worth a note.
                State::Finished if run.reach() > 1.01 * horizon => notes.add(
                    &format!("Longer than the {} frames compared on {name}", frames_text(horizon)),
                    format!("{path} ({at})"),
                ),
                State::Finished => {}
            }
            schedules.insert((run.config.eval_every, run.config.eval_spacing.to_bits()));
            run.reach() >= horizon
        });
    }
    if schedules.len() > 1 {
        notes.add(
            "Validated at different intervals, which lowers the area of the coarser curves",
            name.into(),
        );
    }
    horizon
}
