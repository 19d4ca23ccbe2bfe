//! `environment.json`: what tells an environment from others of its name.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use auxrl_core::{ActionKind, Env, Observation, Observations, seeds};
use rand::RngExt;
use serde::{Deserialize, Serialize};

pub const NAME: &str = "environment.json";
const FORMAT: u32 = 1;
/// The fact that stands for a short fixed episode.
pub const DIGEST: &str = "digest";
/// The fact that stands for the functions among an environment's arguments.
pub const CALLBACKS: &str = "callbacks";
const DIGEST_STEPS: usize = 24;

/// Facts by name, the most telling first. One that could not be found out is absent, and differs from nothing.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Identity(pub Vec<(String, String)>);

/// A fact on which two identities disagree.
pub struct Difference<'a> {
    pub fact: &'a str,
    pub ours: &'a str,
    pub theirs: &'a str,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    format: u32,
    #[serde(flatten)]
    facts: serde_json::Map<String, serde_json::Value>,
}

impl Identity {
    /// Empty for a run that has none.
    pub fn of_run(directory: &Path) -> Result<Self> {
        let path = directory.join(NAME);
        let read = || -> Result<_> {
            let Stored { format, facts } = serde_json::from_slice(&std::fs::read(&path)?)?;
            ensure!(format == FORMAT, "it has format {format}, and this version of auxrl reads {FORMAT}");
            let facts = facts.into_iter().map(|(fact, text)| Ok((fact, serde_json::from_value(text)?)));
            facts.collect::<Result<_>>().map(Self)
        };
        let stored = path.exists().then(read).transpose();
        Ok(stored.with_context(|| format!("cannot read {}", path.display()))?.unwrap_or_default())
    }

    /// The identity of an environment written in Rust, whose episodes depend only on their seeds and actions.
    pub fn of_env(env: &mut dyn Env) -> Self {
        let spec = env.spec();
        let (numbers, bytes) = Observations::widths(spec.observation);
        let spaces = format!("{numbers} numbers, {bytes} bytes and {} action outputs", spec.actions);
        let mut stream = seeds::stream(0, "identity", &[]);
        let mut digest = crc32fast::Hasher::new();
        env.reset(0);
        for step in 1..=DIGEST_STEPS {
            add_observation(&mut digest, env.observe());
            let action: Vec<f32> = match &spec.action_kind {
                ActionKind::Choice => vec![stream.random_range(0..spec.actions) as f32],
                ActionKind::Choices(sizes) => {
                    sizes.iter().map(|&size| stream.random_range(0..size) as f32).collect()
                }
                ActionKind::Numbers => (0..spec.actions).map(|_| stream.random_range(-1.0..1.0)).collect(),
            };
            let outcome = env.act(&action);
            add_numbers(&mut digest, &[outcome.reward, outcome.terminated.into(), outcome.truncated.into()]);
            if outcome.ends_episode() {
                env.reset(step as u64);
            }
        }
        Self(vec![("spaces".into(), spaces), (DIGEST.into(), format!("{:08x}", digest.finalize()))])
    }

    pub fn to_json(&self) -> Result<String> {
        let facts = self.0.iter().map(|(fact, text)| (fact.clone(), text.as_str().into())).collect();
        Ok(serde_json::to_string_pretty(&Stored { format: FORMAT, facts })? + "\n")
    }

    pub fn get(&self, fact: &str) -> Option<&str> {
        self.0.iter().find(|(own, _)| own == fact).map(|(_, text)| text.as_str())
    }

    pub fn differences<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = Difference<'a>> {
        self.0.iter().filter_map(|(fact, ours)| {
            let theirs = other.get(fact).filter(|theirs| theirs != ours)?;
            Some(Difference { fact, ours, theirs })
        })
    }
}

impl Difference<'_> {
    /// Whether it is in this fact, of the environment or of its `eval_env`.
    pub fn is_in(&self, fact: &str) -> bool {
        self.fact.ends_with(fact)
    }
}

impl std::fmt::Display for Difference<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { fact, ours, theirs } = self;
        if self.is_in(DIGEST) {
            return write!(
                f,
                "the same seeds and actions give other observations or rewards ({fact} {ours}, not {theirs})"
            );
        }
        write!(f, "{fact} `{ours}`, not `{theirs}`")
    }
}

fn add_observation(digest: &mut crc32fast::Hasher, observation: Observation) {
    match observation {
        Observation::Vector(numbers) => add_numbers(digest, &numbers),
        Observation::Symbolic { cells, mission } => digest.update(&[cells, mission].concat()),
        Observation::Mixed { numbers, bytes } => {
            add_numbers(digest, numbers);
            digest.update(bytes);
        }
    }
}

/// Rounds away the last byte of each, in which machines' mathematical libraries can differ.
fn add_numbers(digest: &mut crc32fast::Hasher, numbers: &[f32]) {
    numbers
        .iter()
        .for_each(|number| digest.update(&(number.to_bits().wrapping_add(0x80) >> 8).to_le_bytes()));
}
