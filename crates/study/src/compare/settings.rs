//! Sorts runs into arms by their settings.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use auxrl_aux::canonical_heads;
use auxrl_experiment::Config;
use auxrl_experiment::config::{INPUT_KEYS, describe};
use auxrl_experiment::envs::built_in_labels;

use super::record::Record;

/// Keys that tell seeds and levels apart, or that only decide what is measured, when a run stops, and rounding.
const NOT_OF_THE_ARM: [&str; 13] = [
    "seed",
    "env",
    "env_name",
    "task",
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
/// The most places in a path at which one number is taken to follow the seed.
const MOST_SEED_PLACES: usize = 6;

/// Keys, and their values as they would be typed.
type Settings = Vec<(&'static str, String)>;

#[derive(Clone)]
pub struct Arm {
    pub name: String,
    /// The settings in which the arms differ.
    pub settings: BTreeMap<String, String>,
}

/// Gives the arms in the order of their first runs, and the place of each run's arm.
pub fn sort_into_arms(records: &[Record]) -> (Vec<Arm>, Vec<usize>) {
    let mut tables: Vec<Settings> = records.iter().map(settings).collect();
    INPUT_KEYS.into_iter().for_each(|key| follow_seeds(key, records, &mut tables));
    // Some defaults depend on the level, so a key counts only if it varies among runs that could be one arm's.
    let varying = |scope: fn(&Record) -> Option<&String>| -> BTreeSet<&str> {
        let mut firsts = BTreeMap::new();
        let differences = records.iter().zip(&tables).flat_map(|(record, table)| {
            let of_algos =
                firsts.entry((&record.environment.level, scope(record))).or_insert_with(BTreeMap::new);
            let first = *of_algos.entry(record.config.algo).or_insert(table);
            let algos = of_algos.len();
            let differing = table.iter().zip(first).filter(|(own, first)| own != first).map(|(own, _)| own.0);
            // Each algorithm has its own defaults, which are no difference worth naming. Its heads are.
            differing.chain(["aux", "algo"].into_iter().filter(move |_| algos > 1))
        });
        differences.collect()
    };
    let splitting = varying(|record| record.arm.as_ref().map(|arm| &arm.name));
    let shown = varying(|_| None);
    let mut identities: Vec<(Option<String>, Settings)> = Vec::new();
    let mut arms: Vec<Arm> = Vec::new();
    let mut places = Vec::new();
    for (record, table) in records.iter().zip(&tables) {
        let only = |keys: &BTreeSet<&str>| {
            table.iter().filter(|(key, _)| keys.contains(key)).cloned().collect::<Vec<_>>()
        };
        let arm = record.arm.as_ref().map(|arm| arm.name.clone());
        let identity = (arm.clone(), only(if arm.is_some() { &splitting } else { &shown }));
        places.push(identities.iter().position(|known| *known == identity).unwrap_or_else(|| {
            let settings = only(&shown).into_iter().map(|(key, text)| (key.into(), text)).collect();
            let heads = table.iter().find(|(key, _)| *key == "aux").map_or("", |(_, heads)| heads);
            arms.push(Arm { name: arm.unwrap_or_else(|| describe("aux", heads)), settings });
            identities.push(identity);
            arms.len() - 1
        }));
    }
    // Arms of one name are told apart by the settings in which they differ.
    let names: Vec<String> = arms.iter().map(|arm| arm.name.clone()).collect();
    for (arm, (name, (_, own))) in arms.iter_mut().zip(names.iter().zip(&identities)) {
        let namesakes = identities
            .iter()
            .zip(&names)
            .filter(|(_, other)| *other == name)
            .map(|((_, settings), _)| settings);
        let differing =
            own.iter().filter(|setting| namesakes.clone().any(|settings| !settings.contains(setting)));
        arm.name =
            differing.fold(name.clone(), |name, (key, text)| format!("{name} {}", describe(key, text)));
    }
    (arms, places)
}

fn settings(record: &Record) -> Settings {
    // The inputs of a study's arm are the same for all its runs, wherever they were when each was trained.
    let config = record.config.with_inputs_of(record.arm.as_ref().map_or(&record.config, |arm| &arm.config));
    let declared = built_in_labels(&config);
    let canonical = |text: &String| canonical_heads(text, &declared).unwrap_or(text.clone());
    let inputs = |text: &Option<String>| text.as_ref().map(canonical).filter(|text| !text.is_empty());
    let table = Config {
        aux: canonical(&config.aux),
        privileged_critic: inputs(&config.privileged_critic),
        oracle: inputs(&config.oracle),
        ..config
    }
    .to_table();
    let keys = Config::deciding_keys().filter(|key| !NOT_OF_THE_ARM.contains(key));
    keys.map(|key| (key, Config::text_in(&table, key))).collect()
}

/// Rewrites paths such as `pre/1` and `pre/2`, for the seeds 1 and 2, as `pre/{seed}`. Each path takes the form that the
/// most seeds share, so one that all of them start from stays as it is.
fn follow_seeds(key: &str, records: &[Record], tables: &mut [Settings]) {
    let paths = tables.iter_mut().filter_map(|table| table.iter_mut().find(|(own, _)| *own == key));
    let paths: Vec<&mut String> = paths.map(|(_, path)| path).collect();
    let forms: Vec<Vec<String>> =
        paths.iter().zip(records).map(|(path, record)| forms_of(path, record.config.seed)).collect();
    let mut seeds: HashMap<&str, BTreeSet<u64>> = HashMap::new();
    for (forms, record) in forms.iter().zip(records) {
        for form in forms {
            seeds.entry(form).or_default().insert(record.config.seed);
        }
    }
    for (path, forms) in paths.into_iter().zip(&forms) {
        let commonest = forms.iter().min_by_key(|form| std::cmp::Reverse(seeds[form.as_str()].len()));
        path.clone_from(commonest.expect("a path is a form of itself"));
    }
}

/// The path itself, and then the path with some places of one of its numbers written in terms of the seed.
fn forms_of(path: &str, seed: u64) -> Vec<String> {
    let letters: Vec<char> = path.chars().collect();
    let pieces = letters.chunk_by(|letter, next| letter.is_ascii_digit() == next.is_ascii_digit());
    let pieces: Vec<String> = pieces.map(String::from_iter).collect();
    let mut places: BTreeMap<u64, Vec<usize>> = BTreeMap::new();
    for (place, piece) in pieces.iter().enumerate().rev() {
        if let Ok(number) = piece.parse() {
            places.entry(number).or_default().push(place);
        }
    }
    let mut forms = vec![path.to_owned()];
    for (number, places) in places {
        let mark = match i128::from(number) - i128::from(seed) {
            0 => "{seed}".into(),
            offset => format!("{{seed{offset:+}}}"),
        };
        for subset in 1..1 << places.len().min(MOST_SEED_PLACES) {
            let mut form = pieces.clone();
            auxrl_core::bits(subset).for_each(|bit| form[places[bit]].clone_from(&mark));
            forms.push(form.concat());
        }
    }
    forms
}
