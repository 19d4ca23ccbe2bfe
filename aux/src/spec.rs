//! Which heads there are.

use std::collections::HashMap;
use std::ops::{Deref, Range};
use std::str::FromStr;
use std::sync::Arc;

use auxrl_core::names::suggest;
use auxrl_core::{EnvSpec, Kind, KindError, LabelSpec, Layout};

use crate::notation::Notation;
use crate::{LabelFree, Objective, Weight};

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
    pub layout: Layout,
    pub timing: Timing,
    pub weight: Weight,
    /// It learns from the features, but sends no gradient back into them.
    pub detached: bool,
    /// The head's labels are dealt at random among the frames of each rollout.
    pub shuffled: bool,
    /// The label's key may stay away for any time, and is not then taken for a misspelling.
    pub rare: bool,
    /// Set where the head takes its targets from the agent's own experience, and not from a label.
    pub label_free: Option<LabelFree>,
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
        "cannot read the kind `{0}`; write a shape as in binary[5x5], and distinct class names as in multiclass(hall|yard)"
    )]
    Layout(String),
    #[error(
        "the head `{name}` has the coefficient `{value}`; it must be a finite number, 0 or more, a schedule such as 1..0 or 1..0/0.5, auto, or auto:FACTOR"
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
    #[error("the head `{0}` has more than {max} outputs", max = HeadSpec::MAX_OUTPUTS)]
    TooLarge(String),
    #[error("`{0}` is the outcome of the action taken, so it cannot have `@next`")]
    NextOutcome(String),
    #[error("`{0}` needs an observation with numbers, pixels or cells, and this one is only text")]
    NothingToPredict(String),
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

/// What an environment tells the heads about itself.
#[derive(Clone, Copy, Default)]
pub struct Declarations<'a> {
    /// Where this is set, each head's label must be among them, and they supply the kinds.
    pub labels: Option<&'a [LabelSpec]>,
    /// The label-free tasks need its spaces.
    pub env: Option<&'a EnvSpec>,
}

impl HeadSpec {
    pub const MAX_OUTPUTS: usize = 1 << 20;

    fn resolve(notation: Notation, declarations: Declarations) -> Result<Self, SpecError> {
        let Notation { name, kind, layout, next, detached, shuffled, rare, weight, .. } = notation;
        let timing = if next { Timing::Next } else { Timing::Now };
        let head = |name: &str, kind, layout, timing| Self {
            name: name.into(),
            kind,
            layout,
            timing,
            weight,
            detached,
            shuffled,
            rare,
            label_free: None,
        };
        let label = declarations.labels.map(|labels| find_label(name, labels));
        let objective = Objective::named(name).filter(|_| kind.is_none() && !matches!(label, Some(Ok(_))));
        if let Some((objective, env)) = objective.zip(declarations.env) {
            let name = objective.name();
            let task = LabelFree::new(objective, env);
            let (kind, layout) = task.targets();
            return match layout.elements() {
                _ if next => Err(SpecError::NextOutcome(name.into())),
                0 => Err(SpecError::NothingToPredict(name.into())),
                _ => Ok(Self { label_free: Some(task), ..head(name, kind, layout, Timing::Outcome) }),
            };
        }
        let Some(label) = label.transpose()? else {
            let kind = kind.ok_or_else(|| SpecError::NoKind(name.into()))?;
            return Ok(head(name, kind, Layout { classes: layout.classes.open(), ..layout }, timing));
        };
        let name = &label.name;
        let kind = kind.unwrap_or(label.kind);
        if !kind.covers(label.kind) {
            return Err(SpecError::WrongKind { name: name.clone(), declared: label.kind, asked: kind });
        }
        if label.outcome && next {
            return Err(SpecError::NextOutcome(name.clone()));
        }
        let classes = if layout.classes.is_empty() { label.layout.classes.clone() } else { layout.classes };
        let layout = Layout { shape: label.layout.shape.clone(), classes };
        Ok(head(name, kind, layout, if label.outcome { Timing::Outcome } else { timing }))
    }

    /// The numbers that it puts out for one frame.
    pub fn outputs(&self) -> usize {
        self.kind.outputs().saturating_mul(self.layout.elements())
    }

    /// The numbers in one frame's label.
    pub fn values(&self) -> usize {
        self.kind.values() * self.layout.elements()
    }

    /// The label that it predicts.
    pub fn label(&self) -> LabelSpec {
        LabelSpec {
            layout: self.layout.clone(),
            outcome: self.timing == Timing::Outcome,
            ..LabelSpec::new(&self.name, self.kind)
        }
    }

    pub fn objective(&self) -> Option<Objective> {
        self.label_free.as_ref().map(|task| task.objective)
    }

    /// Whether a [`crate::Balancer`] scales its gradient into the features.
    pub fn is_balanced(&self) -> bool {
        self.weight.auto && !self.detached
    }

    /// Whether its label may yet turn out to be an array of any shape.
    pub fn is_unshaped(&self) -> bool {
        self.label_free.is_none() && self.values() == 1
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

    fn check(&self) -> Result<(), SpecError> {
        let name = self.name.clone();
        match self.kind {
            _ if !self.weight.is_valid() => {
                Err(SpecError::Coefficient { name, value: format!("{:?}", self.weight) })
            }
            Kind::Multiclass(0 | 1) | Kind::Continuous(0) if self.label_free.is_none() => {
                Err(SpecError::TooSmall(name))
            }
            _ if self.outputs() > Self::MAX_OUTPUTS => Err(SpecError::TooLarge(name)),
            _ => Ok(()),
        }
    }
}

/// A checked list of heads, cheap to clone. As a slice it has the heads that need a label, whose outputs lie side by side in
/// that order. [`HeadSpecs::all`] goes on with the label-free tasks.
#[derive(Clone, Debug, Default)]
pub struct HeadSpecs(Arc<Checked>);

#[derive(Debug, Default)]
struct Checked {
    all: Vec<HeadSpec>,
    labelled: usize,
    keys: Vec<String>,
    /// The place of each head, by its key and by its full name.
    places: HashMap<String, usize>,
}

impl HeadSpecs {
    pub fn new(mut heads: Vec<HeadSpec>) -> Result<Self, SpecError> {
        heads.sort_by_key(|head| head.label_free.is_some());
        let mut places = HashMap::new();
        let mut namesakes: HashMap<&str, usize> = HashMap::new();
        for (place, head) in heads.iter().enumerate() {
            head.check()?;
            *namesakes.entry(&head.name).or_default() += 1;
            if places.insert(head.full_name(), place).is_some() {
                return Err(SpecError::Repeated(head.full_name()));
            }
        }
        let key = |head: &HeadSpec| {
            if namesakes[head.name.as_str()] == 1 { head.name.clone() } else { head.full_name() }
        };
        let keys: Vec<String> = heads.iter().map(key).collect();
        places.extend(keys.iter().cloned().zip(0..));
        let labelled = heads.partition_point(|head| head.label_free.is_none());
        Ok(Self(Arc::new(Checked { all: heads, labelled, keys, places })))
    }

    /// Reads heads separated by commas, for an environment with these labels, which supply the kinds.
    pub fn for_labels(text: &str, declared: &[LabelSpec]) -> Result<Self, SpecError> {
        Self::parse(text, Declarations { labels: Some(declared), env: None })
    }

    pub fn parse(text: &str, declarations: Declarations) -> Result<Self, SpecError> {
        let heads = Notation::parse_all(text).map(|head| HeadSpec::resolve(head?, declarations));
        Self::new(heads.collect::<Result<_, _>>()?)
    }

    /// With what has been found out about each label, where its heads do not declare it.
    pub fn with_layouts(&self, mut found: impl FnMut(&str) -> Option<Layout>) -> Result<Self, SpecError> {
        let mut heads = self.all().to_vec();
        for head in &mut heads[..self.len()] {
            let Some(Layout { shape, classes }) = found(&head.name) else { continue };
            if head.is_unshaped() && shape.iter().any(|&side| side > 1) && !shape.contains(&0) {
                head.layout.shape = shape;
            }
            if head.layout.classes.is_empty() {
                head.layout.classes = classes.open();
            }
        }
        Self::new(heads)
    }

    /// The heads that need a label, and then the label-free tasks.
    pub fn all(&self) -> &[HeadSpec] {
        &self.0.all
    }

    pub fn has(&self, objective: Objective) -> bool {
        self.all()[self.len()..].iter().any(|head| head.objective() == Some(objective))
    }

    /// Repeats a number of each head that needs a label, once for each of its outputs.
    pub fn for_each_output(&self, of_heads: &[f32]) -> Vec<f32> {
        self.iter()
            .zip(of_heads)
            .flat_map(|(head, &number)| std::iter::repeat_n(number, head.outputs()))
            .collect()
    }

    /// The numbers that the heads with a label put out for one frame.
    pub fn outputs(&self) -> usize {
        self.iter().map(HeadSpec::outputs).sum()
    }

    /// The numbers in all the labels of one frame.
    pub fn values(&self) -> usize {
        self.iter().map(HeadSpec::values).sum()
    }

    /// Each head that needs a label, with its columns among the outputs.
    pub fn with_columns(&self) -> impl Iterator<Item = (&HeadSpec, Range<usize>)> {
        self.all_with_columns().take(self.len())
    }

    pub(crate) fn all_with_columns(&self) -> impl Iterator<Item = (&HeadSpec, Range<usize>)> {
        self.all().iter().scan(0, |end, head| {
            *end += head.outputs();
            Some((head, *end - head.outputs()..*end))
        })
    }

    /// What each of [`HeadSpecs::all`] is called in tags and weights: its label's name, and its full name only where another
    /// head has the same label.
    pub fn keys(&self) -> &[String] {
        &self.0.keys
    }

    /// One of the [`HeadSpecs::keys`].
    pub fn key(&self, head: &HeadSpec) -> String {
        self.place(&head.full_name()).map_or_else(|| head.full_name(), |place| self.0.keys[place].clone())
    }

    /// Among [`HeadSpecs::all`], by a key or a full name.
    pub fn place(&self, name: &str) -> Option<usize> {
        self.0.places.get(name).copied()
    }
}

impl PartialEq for HeadSpecs {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0) || **self == **other
    }
}

impl Deref for HeadSpecs {
    type Target = [HeadSpec];

    fn deref(&self) -> &[HeadSpec] {
        &self.0.all[..self.0.labelled]
    }
}

/// Reads heads separated by commas, each with its kind.
impl FromStr for HeadSpecs {
    type Err = SpecError;

    fn from_str(text: &str) -> Result<Self, SpecError> {
        Self::parse(text, Declarations::default())
    }
}
