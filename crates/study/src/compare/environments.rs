//! Tells which runs were trained on the same environment.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::Result;
use auxrl_experiment::Config;
use auxrl_experiment::envs::identity::{DIGEST, Identity};
use auxrl_experiment::envs::source::read_spaces;
use serde_json::Value;

use super::record::Record;

/// The most characters of a fact that go into a name.
const NAME_LENGTH: usize = 60;

/// What a run has recorded of its environment.
#[derive(Clone)]
pub struct Environment {
    /// The runs of one level are compared with each other.
    pub level: String,
    /// Whether the user has said that the environments of its level are arms of one task.
    pub is_of_task: bool,
    /// What sets it apart, if its level has runs on several environments.
    pub variant: Option<String>,
    name: String,
    id: String,
    identity: Identity,
    spaces: Option<Value>,
}

impl Environment {
    pub fn of_run(path: &Path, config: &Config) -> Result<Self> {
        let name = config.env_name.as_ref().unwrap_or(&config.env).clone();
        Ok(Self {
            level: config.task.as_ref().unwrap_or(&name).clone(),
            is_of_task: config.task.is_some(),
            variant: None,
            name,
            id: config.env.clone(),
            identity: Identity::of_run(path)?,
            spaces: read_spaces(path)?,
        })
    }

    /// What sets it apart from `other`, in a few words. `None` if they are the same, for all that both have recorded.
    fn difference(&self, other: &Self) -> Option<String> {
        if self.name != other.name {
            return Some(self.name.clone());
        }
        if self.id != other.id {
            return Some(self.id.clone());
        }
        if self.identity.0.is_empty() || other.identity.0.is_empty() {
            let (ours, theirs) = self.spaces.as_ref().zip(other.spaces.as_ref())?;
            let fingerprint = crc32fast::hash(ours.to_string().as_bytes());
            return (!agree(ours, theirs)).then(|| format!("spaces {fingerprint:08x}"));
        }
        let difference = self.identity.differences(&other.identity).next()?;
        let text: String = difference.ours.chars().take(NAME_LENGTH).collect();
        Some(format!("{} {text}", difference.fact))
    }

    /// Takes on the facts that only `other` has, which is the same environment.
    fn learn_from(&mut self, other: &Self) {
        let new: Vec<_> =
            other.identity.0.iter().filter(|(fact, _)| self.identity.get(fact).is_none()).cloned().collect();
        self.identity.0.extend(new);
    }
}

/// Whether two `spaces.json` say the same wherever both say something. Later formats only add fields.
fn agree(ours: &Value, theirs: &Value) -> bool {
    match (ours, theirs) {
        (Value::Object(ours), Value::Object(theirs)) => ours
            .iter()
            .all(|(key, ours)| key == "format" || theirs.get(key).is_none_or(|theirs| agree(ours, theirs))),
        (Value::Array(ours), Value::Array(theirs)) => {
            ours.len() == theirs.len() && ours.iter().zip(theirs).all(|(ours, theirs)| agree(ours, theirs))
        }
        _ => ours == theirs,
    }
}

/// Gives each run its `variant`. With a `task`, all the runs are on that one level.
pub fn tell_apart(records: &mut [Record], task: Option<&str>) {
    let mut levels: BTreeMap<String, Vec<&mut Record>> = BTreeMap::new();
    for record in records {
        if let Some(task) = task {
            record.environment.level = task.into();
            record.environment.is_of_task = true;
        }
        levels.entry(record.environment.level.clone()).or_default().push(record);
    }
    for mut runs in levels.into_values() {
        forget_chance_digests(&mut runs);
        let mut variants: Vec<Environment> = Vec::new();
        let mut places = Vec::new();
        for Record { environment, .. } in runs.iter().map(|run| &**run) {
            let place =
                variants.iter().take_while(|variant| variant.difference(environment).is_some()).count();
            match variants.get_mut(place) {
                Some(variant) => variant.learn_from(environment),
                None => variants.push(environment.clone()),
            }
            places.push(place);
        }
        let names = variant_names(&variants);
        for (run, place) in runs.iter_mut().zip(places).filter(|_| variants.len() > 1) {
            run.environment.variant = Some(names[place].clone());
        }
    }
}

/// An environment can repeat itself within a process but not between two, or be built from its run's seed. Then every
/// seed has a digest of its own, which says nothing.
fn forget_chance_digests(runs: &mut [&mut Record]) {
    let facts = runs.iter().flat_map(|run| &run.environment.identity.0).map(|(fact, _)| fact.clone());
    for fact in facts.filter(|fact| fact.ends_with(DIGEST)).collect::<BTreeSet<_>>() {
        let pairs =
            runs.iter().filter_map(|run| Some((run.environment.identity.get(&fact)?, run.config.seed)));
        let pairs: BTreeSet<(&str, u64)> = pairs.collect();
        let digests: BTreeSet<&str> = pairs.iter().map(|(digest, _)| *digest).collect();
        let seeds: BTreeSet<u64> = pairs.iter().map(|(_, seed)| *seed).collect();
        if seeds.len() >= 3 && digests.len() == pairs.len() {
            runs.iter_mut().for_each(|run| run.environment.identity.0.retain(|(own, _)| *own != fact));
        }
    }
}

/// Each is named by what sets it apart from the others, and numbered if that is not enough.
fn variant_names(variants: &[Environment]) -> Vec<String> {
    let mut names: Vec<String> = Vec::new();
    for variant in variants {
        let differences: BTreeSet<String> =
            variants.iter().filter_map(|other| variant.difference(other)).collect();
        let name = Vec::from_iter(differences).join(", ");
        names.push(if names.contains(&name) { format!("{name} ({})", names.len() + 1) } else { name });
    }
    names
}
