//! The notation of heads: `NAME[:KIND][@next][@detached][@shuffled][@rare][=WEIGHT]`, with commas between them.

use auxrl_core::{ClassNames, Kind, LabelSpec, Layout};

use crate::{SpecError, Weight, find_label};

/// Marks a weight that a stored run gave as a share of the main loss's gradient. It goes on as a plain coefficient.
const STORED_SHARE: &str = "share:";

/// One head as it was typed, before any environment has been asked about its label.
pub(crate) struct Notation<'a> {
    pub name: &'a str,
    pub kind: Option<Kind>,
    pub layout: Layout,
    pub next: bool,
    pub detached: bool,
    pub shuffled: bool,
    pub rare: bool,
    pub weight: Weight,
    is_stored_share: bool,
}

/// The text of each head. A comma within brackets is part of its head.
fn split_heads(text: &str) -> impl Iterator<Item = &str> {
    let mut depth = 0_usize;
    let ends_head = move |letter: char| {
        match letter {
            '[' | '(' => depth += 1,
            ']' | ')' => depth = depth.saturating_sub(1),
            _ => {}
        }
        letter == ',' && depth == 0
    };
    text.split(ends_head).filter(|head| !head.trim().is_empty())
}

fn split(text: &str, mark: char) -> (&str, Option<&str>) {
    text.split_once(mark).map_or((text.trim(), None), |(before, after)| (before.trim(), Some(after.trim())))
}

/// Reads a kind with any class names and shape, such as `multiclass(hall|yard)[5x5]`.
fn parse_kind(text: &str) -> Result<(Kind, Layout), SpecError> {
    let unreadable = || SpecError::Layout(text.into());
    let (text, shape) = match text.strip_suffix(']').and_then(|text| text.rsplit_once('[')) {
        Some((rest, sides)) => {
            let side = |side: &str| side.trim().parse().ok().filter(|&side| side > 0);
            (
                rest.trim(),
                sides.split(['x', 'X', ',']).map(side).collect::<Option<_>>().ok_or_else(unreadable)?,
            )
        }
        None => (text, Vec::new()),
    };
    let Some((word, names)) = text.strip_suffix(')').and_then(|text| text.split_once('(')) else {
        return Ok((text.parse()?, Layout { shape, ..Layout::default() }));
    };
    let names: Vec<String> = names.split(['|', ',']).map(|name| name.trim().into()).collect();
    let are_distinct = names.iter().collect::<std::collections::HashSet<_>>().len() == names.len();
    if !word.trim().eq_ignore_ascii_case("multiclass") || !are_distinct || names.contains(&String::new()) {
        return Err(unreadable());
    }
    Ok((Kind::Multiclass(names.len()), Layout { shape, classes: ClassNames::declared(names) }))
}

impl<'a> Notation<'a> {
    pub fn parse_all(text: &'a str) -> impl Iterator<Item = Result<Self, SpecError>> {
        split_heads(text).map(Self::parse)
    }

    fn parse(text: &'a str) -> Result<Self, SpecError> {
        let (rest, weight) = split(text, '=');
        let mut marks = rest.split('@').map(str::trim);
        let (name, kind) = split(marks.next().unwrap_or_default(), ':');
        let marks: Vec<String> = marks.map(str::to_lowercase).collect();
        let has =
            ["next", "detached", "shuffled", "rare"].map(|mark| marks.iter().any(|given| given == mark));
        if name.is_empty() || has.iter().filter(|&&has| has).count() != marks.len() {
            return Err(SpecError::Syntax(text.trim().into()));
        }
        let [next, detached, shuffled, rare] = has;
        let (kind, layout) = kind.map(parse_kind).transpose()?.unzip();
        let share = weight.and_then(|weight| weight.strip_prefix(STORED_SHARE));
        let weight = share.or(weight).map_or(Ok(Weight::AUTO), |value| {
            Weight::parse(value)
                .ok_or_else(|| SpecError::Coefficient { name: name.into(), value: value.into() })
        })?;
        let layout = layout.unwrap_or_default();
        Ok(Self {
            name,
            kind,
            layout,
            next,
            detached,
            shuffled,
            rare,
            weight,
            is_stored_share: share.is_some(),
        })
    }

    /// Without what changes no result, or only repeats a `declared` label.
    fn canonical(&self, declared: &[LabelSpec]) -> String {
        let label = find_label(self.name, declared).ok();
        let mut text = label.map_or(self.name, |label| &label.name).to_owned();
        if !self.layout.classes.is_empty() {
            text += &format!(":multiclass({})", self.layout.classes.names().join("|"));
        } else if let Some(kind) = self.kind.filter(|&kind| label.is_none_or(|label| label.kind != kind)) {
            text += &format!(":{kind}");
        }
        let marks = [(self.next, "@next"), (self.detached, "@detached"), (self.shuffled, "@shuffled")];
        text.extend(marks.into_iter().filter_map(|(has, mark)| has.then_some(mark)));
        if self.weight != Weight::AUTO {
            text += &format!("={}{}", if self.is_stored_share { STORED_SHARE } else { "" }, self.weight);
        }
        text
    }
}

/// One text for all the ways to type these heads, in an environment with these labels.
pub fn canonical_heads(text: &str, declared: &[LabelSpec]) -> Result<String, SpecError> {
    let heads = Notation::parse_all(text).map(|head| Ok(head?.canonical(declared)));
    let mut heads: Vec<String> = heads.collect::<Result<_, SpecError>>()?;
    heads.sort();
    Ok(heads.join(","))
}

/// The heads of a config in format 1, where no weight meant 1, and `auto` a share of the main loss's gradient.
pub fn heads_of_format_1(text: &str) -> String {
    let migrate = |head: &str| {
        let (rest, weight) = split(head, '=');
        let weight = weight.unwrap_or("1").to_lowercase();
        match weight.strip_prefix("auto").map(|share| share.trim_start_matches([' ', ':'])) {
            Some("") => format!("{rest}={STORED_SHARE}1"),
            Some(share) => format!("{rest}={STORED_SHARE}{share}"),
            None => format!("{rest}={weight}"),
        }
    };
    split_heads(text).map(migrate).collect::<Vec<_>>().join(",")
}

#[test]
fn all_the_ways_to_type_heads_have_one_canonical_text() {
    let declared = [LabelSpec::new("seen", Kind::Binary)];
    let canonical = |text| canonical_heads(text, &declared).unwrap();
    assert_eq!(
        canonical(" SEEN : Binary @shuffled @Rare@next = 0.50 ,, Own:continuous1=1..0/1"),
        "Own:continuous=1..0,seen@next@shuffled=0.5"
    );
    assert_eq!(canonical("seen:continuous=AUTO"), "seen:continuous");
    assert_eq!(canonical("map:Multiclass( a, b )[2, 3],seen=1.0"), "map:multiclass(a|b),seen=1");
}

#[test]
fn the_heads_of_format_1_keep_their_coefficients_and_stay_apart() {
    let migrated = heads_of_format_1("a:binary, b:binary@next = 0.5,c:binary=Auto,d:binary=auto:2..0");
    assert_eq!(
        canonical_heads(&migrated, &[]).unwrap(),
        "a:binary=1,b:binary@next=0.5,c:binary=share:1,d:binary=share:2..0"
    );
    let specs: crate::HeadSpecs = migrated.parse().unwrap();
    assert_eq!(
        Vec::from_iter(specs.iter().map(|head| (head.weight.first, head.weight.auto))),
        [1.0, 0.5, 1.0, 2.0].map(|first| (first, false))
    );
}
