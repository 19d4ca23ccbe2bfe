//! The file of demonstrations, which `docs/imitation.md` describes.

mod npz;

use std::collections::BTreeMap;
use std::convert::identity;
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use auxrl_aux::HeadSpecs;
use auxrl_core::names::suggest;
use auxrl_core::{ActionKind, EnvSpec, Kind, LabelSpec, Layout, ObservationSpace};
use auxrl_imitation::{Demonstrations, Label};
use serde::{Deserialize, Serialize};

use crate::files::create_atomically;

const FORMAT: u64 = 1;
/// The name of the array that holds [`Info`] as JSON.
const INFO: &str = "auxrl";

#[derive(Serialize, Deserialize)]
pub struct Info {
    format: u64,
    pub env: String,
    /// `bot`, or the run whose policy played.
    source: String,
    labels: BTreeMap<String, LabelInfo>,
    /// Where missions are those of the built-in levels, the word of each number.
    words: Vec<String>,
    /// For an external environment, how its spaces were read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    spaces: Option<serde_json::Value>,
}

/// Stands for the spaces of demonstrations that did not record them, and so were read by the rules of format 1.
pub fn unrecorded_spaces() -> serde_json::Value {
    serde_json::json!({"format": 1})
}

impl Info {
    /// By the name of each label.
    pub fn layouts(self) -> impl Iterator<Item = (String, Layout)> {
        self.labels.into_iter().map(|(name, label)| (name, label.layout))
    }

    pub fn spaces(self) -> serde_json::Value {
        self.spaces.unwrap_or_else(unrecorded_spaces)
    }
}

#[derive(Serialize, Deserialize)]
struct LabelInfo {
    kind: String,
    outcome: bool,
    #[serde(flatten)]
    layout: Layout,
}

/// The shapes of one row of the arrays whose shapes depend on the environment.
struct Shapes {
    numbers: Option<[usize; 1]>,
    /// With its name.
    symbols: Option<(&'static str, Vec<usize>)>,
    mission: Option<[usize; 1]>,
    action: Vec<usize>,
}

impl Shapes {
    fn of(demos: &Demonstrations) -> Self {
        let spec = &demos.spec;
        let [numbers, symbols, mission] = demos.widths().map(|width| (width > 0).then_some([width]));
        let symbols = match spec.observation {
            ObservationSpace::Symbolic(space) => Some(("cells", space.shape.into())),
            _ => symbols.map(|width| ("bytes", width.into())),
        };
        let action = if spec.action_kind == ActionKind::Choice {
            vec![]
        } else {
            vec![spec.action_kind.width(spec.actions)]
        };
        Self { numbers, symbols, mission, action }
    }
}

fn label_shape(label: &LabelSpec) -> Vec<usize> {
    label.layout.shape.iter().copied().chain(Some(label.kind.values()).filter(|&width| width > 1)).collect()
}

/// Never replaces a file.
pub fn write(
    path: &Path,
    demos: &Demonstrations,
    env: &str,
    source: &str,
    spaces: Option<serde_json::Value>,
) -> Result<()> {
    let labels = demos.labels.iter().map(|Label { spec, .. }| {
        (
            spec.name.clone(),
            LabelInfo { kind: spec.kind.to_string(), outcome: spec.outcome, layout: spec.layout.clone() },
        )
    });
    let is_grid = demos.spec.observation == ObservationSpace::Symbolic(auxrl_envs::SPACE);
    let words = [""].iter().chain(auxrl_envs::WORDS).filter(|_| is_grid).map(|&word| word.into()).collect();
    let info = Info {
        format: FORMAT,
        env: env.into(),
        source: source.into(),
        labels: labels.collect(),
        words,
        spaces,
    };
    let lengths: Vec<usize> =
        (0..demos.episodes()).map(|episode| demos.frames(episode..episode + 1).len()).collect();
    create_atomically(path, |file| {
        let mut file = npz::Writer::new(file);
        let shapes = Shapes::of(demos);
        file.text(INFO, &serde_json::to_string(&info)?)?;
        file.array("lengths", (&lengths, &[]), |length| length as i32)?;
        file.array("seeds", (&demos.seeds, &[]), identity)?;
        file.array("successes", (&demos.successes, &[]), identity)?;
        file.array("rewards", (&demos.rewards, &[]), identity)?;
        match demos.spec.action_kind {
            ActionKind::Numbers => file.array("actions", (&demos.actions, &shapes.action), identity),
            _ => file.array("actions", (&demos.actions, &shapes.action), |action| action as i32),
        }?;
        if let Some(row) = shapes.numbers {
            file.array("numbers", (&demos.numbers, &row), identity)?;
        }
        if let Some((name, row)) = shapes.symbols {
            file.array(name, (&demos.symbols, &row), identity)?;
        }
        if let Some(row) = shapes.mission {
            file.array("missions", (&demos.missions, &row), identity)?;
            file.array("mission_rows", (&demos.mission_rows, &[]), identity)?;
        }
        for Label { spec, values, last } in &demos.labels {
            for (folder, values) in
                [("labels", values), ("last_labels", last)].into_iter().take(if spec.outcome { 1 } else { 2 })
            {
                let name = format!("{folder}/{}", spec.name);
                let class = |label: f32| if label.is_nan() { -1 } else { label as i32 };
                let row = &label_shape(spec);
                match spec.kind {
                    Kind::Binary | Kind::Multiclass(..=128) => {
                        file.array(&name, (values, row), |label| class(label) as i8)
                    }
                    Kind::Multiclass(_) => file.array(&name, (values, row), class),
                    _ => file.array(&name, (values, row), identity),
                }?;
            }
        }
        file.finish()
    })
}

/// A file, of which only the description and the episodes' lengths have been read.
pub struct DemoFile<'a> {
    path: &'a Path,
    arrays: npz::Reader,
    pub info: Info,
    pub lengths: Vec<u32>,
}

fn complaint(path: &Path) -> String {
    format!("cannot use the demonstrations {}", path.display())
}

impl<'a> DemoFile<'a> {
    pub fn open(path: &'a Path) -> Result<Self> {
        let open = || {
            let mut arrays = npz::Reader::open(path)?;
            ensure!(arrays.has(INFO), "it has no array `{INFO}`, so `auxrl demos` did not write it");
            let info =
                arrays.text(INFO).and_then(|text| Ok(serde_json::from_str::<serde_json::Value>(&text)?));
            let info = info.with_context(|| format!("the array `{INFO}`"))?;
            ensure!(
                info["format"] == FORMAT,
                "it has format {}, and this version of auxrl reads {FORMAT}",
                info["format"]
            );
            let info = serde_json::from_value(info)?;
            let lengths = arrays.array("lengths", None, &[])?;
            ensure!(!lengths.is_empty(), "it holds no episodes");
            ensure!(!lengths.contains(&0), "an episode has no frames");
            Ok(Self { path, arrays, info, lengths })
        };
        open().with_context(|| complaint(path))
    }

    /// The labels that these heads need.
    pub fn labels(&self, heads: &HeadSpecs) -> Result<Vec<LabelSpec>> {
        let heads: BTreeMap<_, _> = heads.iter().map(|head| (&head.name, head)).collect();
        let label = |(name, head): (&String, &auxrl_aux::HeadSpec)| {
            let known = self.info.labels.keys().map(String::as_str);
            let label = self
                .info
                .labels
                .get(name)
                .ok_or_else(|| anyhow!("it has no label `{name}`; {}", suggest(name, known)))?;
            let kind: Kind = label.kind.parse()?;
            ensure!(
                head.kind.covers(kind) || matches!(head.kind, Kind::Continuous(_)),
                "its `{name}` is {kind}, which a {} head cannot predict",
                head.kind
            );
            let stored = LabelSpec {
                outcome: label.outcome,
                layout: label.layout.clone(),
                ..LabelSpec::new(name, kind)
            };
            ensure!(
                stored.values() == head.values(),
                "its `{name}` has {} numbers, and the head takes {}",
                stored.values(),
                head.values()
            );
            let [theirs, ours] = [&stored.layout, &head.layout].map(|layout| layout.classes.names());
            ensure!(
                theirs.is_empty() || ours.starts_with(&theirs),
                "the classes of its `{name}` are {}, in that order",
                theirs.join(", ")
            );
            Ok(stored)
        };
        heads.into_iter().map(label).collect::<Result<_>>().with_context(|| complaint(self.path))
    }

    /// With the labels of these heads alone, and the file's checksum.
    pub fn read(mut self, spec: &EnvSpec, heads: &HeadSpecs) -> Result<(Demonstrations, u32)> {
        let mut demos = Demonstrations::new(spec, &self.labels(heads)?);
        self.fill(&mut demos)
            .and_then(|()| Ok((demos, self.arrays.checksum()?)))
            .with_context(|| complaint(self.path))
    }

    fn fill(&mut self, demos: &mut Demonstrations) -> Result<()> {
        let ends = self.lengths.iter().scan(0, |end, &length| {
            *end += u64::from(length);
            Some(*end)
        });
        demos.ends = ends.collect();
        let file = &mut self.arrays;
        let shapes = Shapes::of(demos);
        let episodes = Some(demos.episodes());
        let frames = Some(demos.frames(0..demos.episodes()).end);
        demos.rewards = file.array("rewards", frames, &[])?;
        demos.actions = file.array("actions", frames, &shapes.action)?;
        if let Some(row) = shapes.numbers {
            demos.numbers = file.array("numbers", frames, &row)?;
        }
        if let Some((name, row)) = shapes.symbols {
            demos.symbols = file.array(name, frames, &row)?;
        }
        if let Some(row) = shapes.mission {
            demos.missions = file.array("missions", None, &row)?;
            demos.mission_rows = file.array("mission_rows", frames, &[])?;
        }
        for Label { spec, values, last } in &mut demos.labels {
            *values = file.array(&format!("labels/{}", spec.name), frames, &label_shape(spec))?;
            if !spec.outcome {
                *last = file.array(&format!("last_labels/{}", spec.name), episodes, &label_shape(spec))?;
            }
            if matches!(spec.kind, Kind::Binary | Kind::Multiclass(_)) {
                values
                    .iter_mut()
                    .chain(last)
                    .filter(|class| **class == -1.0)
                    .for_each(|class| *class = f32::NAN);
            }
        }
        demos.check().and_then(|()| demos.check_labels()).map_err(anyhow::Error::msg)
    }
}
