//! How much each head's loss counts: a number, a schedule, or a share of the main loss's gradient.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::HeadSpecs;

/// The share that a plain `auto` holds.
const DEFAULT_SHARE: f32 = 1.0;
/// A head with nothing left to learn has next to no gradient, which must not be blown up without bound.
const MAX_AUTO: f32 = 100.0;
/// How much of a running size each new measurement makes up.
const NEWNESS: f32 = 0.2;

/// Written `[auto:]FIRST[..LAST[/UNTIL]]`, or `auto`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Weight {
    pub first: f32,
    pub last: f32,
    /// The share of the run by which it has moved, in a straight line, from `first` to `last`.
    pub until: f32,
    /// Whether the numbers are shares of the main loss's gradient, and not coefficients.
    pub auto: bool,
}

impl From<f32> for Weight {
    fn from(coefficient: f32) -> Self {
        Self { first: coefficient, last: coefficient, until: 1.0, auto: false }
    }
}

impl Weight {
    /// `None` unless it is valid.
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let text = text.to_lowercase();
        let (auto, schedule) = match text.strip_prefix("auto").map(str::trim_start) {
            Some("") => return Some(Self { auto: true, ..DEFAULT_SHARE.into() }),
            Some(rest) => (true, rest.strip_prefix(':')?),
            None => (false, text.as_str()),
        };
        let number = |text: &str| text.trim().parse::<f32>().ok();
        let weight = match schedule.split_once("..") {
            None => Self { auto, ..number(schedule)?.into() },
            // `1...5` could end at 5 or at a half.
            Some((_, rest)) if rest.starts_with('.') => return None,
            Some((first, rest)) => {
                let (last, until) = rest.split_once('/').unwrap_or((rest, "1"));
                Self { first: number(first)?, last: number(last)?, until: number(until)?, auto }
            }
        };
        weight.is_valid().then_some(weight)
    }

    pub(crate) fn is_valid(&self) -> bool {
        [self.first, self.last].iter().all(|value| value.is_finite() && *value >= 0.0)
            && self.until > 0.0
            && self.until <= 1.0
    }

    /// `progress` runs from 0 to 1.
    pub fn at(&self, progress: f32) -> f32 {
        let moved = (progress / self.until).clamp(0.0, 1.0);
        if moved == 1.0 { self.last } else { self.first + moved * (self.last - self.first) }
    }

    pub fn varies(&self) -> bool {
        self.auto || self.first != self.last
    }
}

impl std::fmt::Display for Weight {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { first, last, until, auto } = *self;
        write!(f, "{}{first}", if auto { "auto:" } else { "" })?;
        match until {
            _ if first == last => Ok(()),
            1.0 => write!(f, "..{last}"),
            _ => write!(f, "..{last}/{until}"),
        }
    }
}

/// Turns weights into coefficients. It remembers the sizes of gradients for `auto`, so it belongs in a checkpoint.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Balancer {
    /// By head, the running sizes of the main loss's gradient and of the head's at coefficient 1.
    sizes: BTreeMap<String, [f32; 2]>,
}

impl Balancer {
    /// Takes the lengths of two gradients on the shared layers, from the same frames: that of the main loss, and
    /// that of the head with this [key](HeadSpecs::key) at coefficient 1.
    pub fn observe(&mut self, key: &str, main: f32, head: f32) {
        // Frames without a label say nothing about the head.
        if head > 0.0 {
            let sizes = self.sizes.entry(key.into()).or_insert([main, head]);
            sizes.iter_mut().zip([main, head]).for_each(|(size, new)| *size += NEWNESS * (new - *size));
        }
    }

    /// For each head. Until an `auto` head has been observed, its share stands as its coefficient.
    pub fn coefficients(&self, specs: &HeadSpecs, progress: f32) -> Vec<f32> {
        let coefficient =
            |head: &crate::HeadSpec| match self.sizes.get(&specs.key(head)).filter(|_| head.weight.auto) {
                Some([main, own]) => (head.weight.at(progress) * main / own).min(MAX_AUTO),
                None => head.weight.at(progress),
            };
        specs.iter().map(coefficient).collect()
    }
}

#[test]
fn weights_follow_their_schedules_and_shares() {
    let specs: HeadSpecs =
        "a:binary=2, b:binary=1..0, c:binary=0 .. 4 / 0.5, d:binary=Auto:0.5, e:binary=auto:1..0"
            .parse()
            .unwrap();
    let mut balancer = Balancer::default();
    assert_eq!(balancer.coefficients(&specs, 0.25), [2.0, 0.75, 2.0, 0.5, 0.75]);
    ["a", "d"].iter().for_each(|key| balancer.observe(key, 3.0, 0.25));
    balancer.observe("d", 8.0, 0.0);
    balancer.observe("e", 1.0, 1e-9);
    assert_eq!(balancer.coefficients(&specs, 0.75), [2.0, 0.25, 4.0, 6.0, MAX_AUTO]);
    balancer.observe("d", 8.0, 0.25);
    assert_eq!(balancer.coefficients(&specs, 1.0), [2.0, 0.0, 4.0, 8.0, 0.0]);
    for text in
        ["", "-1", "nan", "1..", "..0", "1...5", "1..0/0", "1..0/2", "1/2", "auto2", "auto:", "1..inf"]
    {
        assert_eq!(Weight::parse(text), None, "{text}");
    }
}
