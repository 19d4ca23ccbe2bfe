//! Which heads there are, and the notation `NAME[:KIND][@next][@detached][@shuffled][@rare][=WEIGHT]`.

use std::ops::{Deref, Range};
use std::str::FromStr;
use std::sync::Arc;

use auxrl_core::names::suggest;
use auxrl_core::{Kind, KindError, LabelSpec};

use crate::Weight;

/// Which label a prediction from the observation acted on is held to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Timing {
    /// The label of that observation.
    Now,
    /// The following observation's: at an episode's end its last, never the next episode's first.
    Next,
    /// One that is known only once the action is taken.
    Outcome,
}

#[derive(Clone, Debug, PartialEq)]
pub struct HeadSpec {
    /// The label's name.
    pub name: String,
    pub kind: Kind,
    pub timing: Timing,
    pub weight: Weight,
    /// It learns from the features, but sends no gradient back into them.
    pub detached: bool,
    /// The head's labels are dealt at random among the frames of each rollout.
    pub shuffled: bool,
    /// The label's key may stay away for any time, and is not then taken for a misspelling.
    pub rare: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum SpecError {
    #[error(
        "cannot read the head `{0}`; write NAME[:KIND][@next][@detached][@shuffled][@rare][=WEIGHT], with commas between heads"
    )]
    Syntax(String),
    #[error(transparent)]
    UnknownKind(#[from] KindError),
    #[error(
        "the head `{name}` has the coefficient `{value}`; it must be a finite number, 0 or more, a schedule such as 1..0 or 1..0/0.5, auto, or auto:SHARE"
    )]
    Coefficient { name: String, value: String },
    #[error("the head `{0}` is given twice")]
    Repeated(String),
    #[error("this environment has no label `{name}`; {suggestion}")]
    UnknownLabel { name: String, suggestion: String },
    #[error("the head `{0}` needs a kind, as in `{0}:binary`")]
    NoKind(String),
    #[error("the label `{name}` is {declared}, which a {asked} head cannot predict")]
    WrongKind { name: String, declared: Kind, asked: Kind },
    #[error(
        "the head `{0}` has too few outputs: a multiclass head needs two, and a continuous one needs one"
    )]
    TooSmall(String),
    #[error("`{0}` is the outcome of the action taken, so it cannot have `@next`")]
    NextOutcome(String),
    #[error("the head `{0}` is detached, so it has no gradient on the shared layers for `auto` to hold")]
    DetachedAuto(String),
}

/// In any letter case, unless one has exactly this name.
pub fn find_label<'a>(name: &str, declared: &'a [LabelSpec]) -> Result<&'a LabelSpec, SpecError> {
    let exact = declared.iter().find(|label| label.name == name);
    let label = exact.or_else(|| declared.iter().find(|label| label.name.eq_ignore_ascii_case(name)));
    label.ok_or_else(|| SpecError::UnknownLabel {
        name: name.into(),
        suggestion: suggest(name, declared.iter().map(|label| label.name.as_str())),
    })
}

/// One head as it was typed, before any environment has been asked about its label.
struct Notation<'a> {
    name: &'a str,
    kind: Option<Kind>,
    next: bool,
    detached: bool,
    shuffled: bool,
    rare: bool,
    weight: Weight,
}

impl<'a> Notation<'a> {
    /// Reads heads separated by commas.
    fn parse_all(text: &'a str) -> impl Iterator<Item = Result<Self, SpecError>> {
        text.split(',').filter(|head| !head.trim().is_empty()).map(Self::parse)
    }

    fn parse(text: &'a str) -> Result<Self, SpecError> {
        fn split(text: &str, mark: char) -> (&str, Option<&str>) {
            text.split_once(mark)
                .map_or((text.trim(), None), |(before, after)| (before.trim(), Some(after.trim())))
        }
        let (rest, coefficient) = split(text, '=');
        let mut marks = rest.split('@').map(str::trim);
        let (name, kind) = split(marks.next().unwrap_or_default(), ':');
        let marks: Vec<String> = marks.map(str::to_lowercase).collect();
        let has =
            ["next", "detached", "shuffled", "rare"].map(|mark| marks.iter().any(|given| given == mark));
        if name.is_empty() || has.iter().filter(|&&has| has).count() != marks.len() {
            return Err(SpecError::Syntax(text.trim().into()));
        }
        let [next, detached, shuffled, rare] = has;
        let kind = kind.map(Kind::from_str).transpose()?;
        let weight = coefficient.map_or(Ok(1.0.into()), |value| {
            Weight::parse(value)
                .ok_or_else(|| SpecError::Coefficient { name: name.into(), value: value.into() })
        })?;
        Ok(Self { name, kind, next, detached, shuffled, rare, weight })
    }

    /// Without what changes no result, or only repeats a `declared` label.
    fn canonical(&self, declared: &[LabelSpec]) -> String {
        let label = find_label(self.name, declared).ok();
        let mut text = label.map_or(self.name, |label| &label.name).to_owned();
        text.extend(
            self.kind
                .filter(|&kind| label.is_none_or(|label| label.kind != kind))
                .map(|kind| format!(":{kind}")),
        );
        let marks = [(self.next, "@next"), (self.detached, "@detached"), (self.shuffled, "@shuffled")];
        text.extend(marks.into_iter().filter_map(|(has, mark)| has.then_some(mark)));
        text.extend((self.weight != 1.0.into()).then(|| format!("={}", self.weight)));
        text
    }
}

/// One text for all the ways to type these heads, in an environment with these labels.
pub fn canonical_heads(text: &str, declared: &[LabelSpec]) -> Result<String, SpecError> {
    let mut heads: Vec<String> = Notation::parse_all(text)
        .map(|head| Ok(head?.canonical(declared)))
        .collect::<Result<_, SpecError>>()?;
    heads.sort();
    Ok(heads.join(","))
}

impl HeadSpec {
    /// Where labels are `declared`, the head's must be one of them.
    fn resolve(notation: Notation, declared: Option<&[LabelSpec]>) -> Result<Self, SpecError> {
        let Notation { name, kind, next, detached, shuffled, rare, weight } = notation;
        let timing = if next { Timing::Next } else { Timing::Now };
        let Some(declared) = declared else {
            let kind = kind.ok_or_else(|| SpecError::NoKind(name.into()))?;
            return Ok(Self { name: name.into(), kind, timing, weight, detached, shuffled, rare });
        };
        let label = find_label(name, declared)?;
        let name = label.name.clone();
        let kind = kind.unwrap_or(label.kind);
        match (label.outcome, timing) {
            _ if !kind.covers(label.kind) => {
                Err(SpecError::WrongKind { name, declared: label.kind, asked: kind })
            }
            (true, Timing::Next) => Err(SpecError::NextOutcome(name)),
            (true, _) => Ok(Self { name, kind, timing: Timing::Outcome, weight, detached, shuffled, rare }),
            (false, _) => Ok(Self { name, kind, timing, weight, detached, shuffled, rare }),
        }
    }

    /// What it predicts: the name, with `@next` where the head has it.
    pub(crate) fn target_name(&self) -> String {
        format!("{}{}", self.name, if self.timing == Timing::Next { "@next" } else { "" })
    }

    /// The name, with any `@next`, `@detached` and `@shuffled`.
    pub fn full_name(&self) -> String {
        let controls = [(self.detached, "@detached"), (self.shuffled, "@shuffled")];
        controls.iter().filter(|(has, _)| *has).fold(self.target_name(), |name, (_, mark)| name + mark)
    }
}

/// A checked list of heads, cheap to clone. Their outputs lie side by side, in this order.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct HeadSpecs(Arc<[HeadSpec]>);

impl HeadSpecs {
    pub fn new(heads: Vec<HeadSpec>) -> Result<Self, SpecError> {
        let mut names = std::collections::HashSet::new();
        for head in &heads {
            if !head.weight.is_valid() {
                return Err(SpecError::Coefficient {
                    name: head.name.clone(),
                    value: format!("{:?}", head.weight),
                });
            }
            if matches!(head.kind, Kind::Multiclass(0 | 1) | Kind::Continuous(0)) {
                return Err(SpecError::TooSmall(head.name.clone()));
            }
            if head.detached && head.weight.auto {
                return Err(SpecError::DetachedAuto(head.name.clone()));
            }
            if !names.insert(head.full_name()) {
                return Err(SpecError::Repeated(head.full_name()));
            }
        }
        Ok(Self(heads.into()))
    }

    /// Reads heads separated by commas, for an environment with these labels, which supply the kinds.
    pub fn for_labels(text: &str, declared: &[LabelSpec]) -> Result<Self, SpecError> {
        Self::parse(text, Some(declared))
    }

    fn parse(text: &str, declared: Option<&[LabelSpec]>) -> Result<Self, SpecError> {
        Self::new(
            Notation::parse_all(text)
                .map(|head| HeadSpec::resolve(head?, declared))
                .collect::<Result<_, _>>()?,
        )
    }

    /// The numbers that all the heads put out for one frame.
    pub fn outputs(&self) -> usize {
        self.iter().map(|head| head.kind.outputs()).sum()
    }

    /// The numbers in all the labels of one frame.
    pub fn values(&self) -> usize {
        self.iter().map(|head| head.kind.values()).sum()
    }

    /// Each head, with its columns among the outputs.
    pub fn with_columns(&self) -> impl Iterator<Item = (&HeadSpec, Range<usize>)> {
        self.iter().scan(0, |end, head| {
            *end += head.kind.outputs();
            Some((head, *end - head.kind.outputs()..*end))
        })
    }

    /// What a head is called in tags and weights: its label's name, and its full name only where another head
    /// has the same label.
    pub fn key(&self, head: &HeadSpec) -> String {
        match self.iter().filter(|other| other.name == head.name).count() {
            1 => head.name.clone(),
            _ => head.full_name(),
        }
    }
}

impl Deref for HeadSpecs {
    type Target = [HeadSpec];

    fn deref(&self) -> &[HeadSpec] {
        &self.0
    }
}

/// Reads heads separated by commas, each with its kind.
impl FromStr for HeadSpecs {
    type Err = SpecError;

    fn from_str(text: &str) -> Result<Self, SpecError> {
        Self::parse(text, None)
    }
}

#[test]
fn all_the_ways_to_type_heads_have_one_canonical_text() {
    let declared =
        [LabelSpec { name: "seen".into(), kind: Kind::Binary, outcome: false, meaning: String::new() }];
    let canonical = |text| canonical_heads(text, &declared).unwrap();
    assert_eq!(
        canonical(" SEEN : Binary @shuffled @Rare@next = 0.50 ,, Own:continuous1=1..0/1"),
        "Own:continuous=1..0,seen@next@shuffled=0.5"
    );
    assert_eq!(canonical("seen:continuous"), "seen:continuous");
}
