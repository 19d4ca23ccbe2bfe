//! How much each head's loss counts: a number, a schedule, or an automatic weight.

/// Written `[auto:]FIRST[..LAST[/UNTIL]]`, or `auto`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Weight {
    pub first: f32,
    pub last: f32,
    /// The share of the run by which it has moved, in a straight line, from `first` to `last`.
    pub until: f32,
    /// Whether the numbers multiply the weight that a [`crate::Balancer`] finds, and are not plain coefficients.
    pub auto: bool,
}

impl From<f32> for Weight {
    fn from(coefficient: f32) -> Self {
        Self { first: coefficient, last: coefficient, until: 1.0, auto: false }
    }
}

impl Weight {
    /// That of a head for which none is given.
    pub const AUTO: Self = Self { first: 1.0, last: 1.0, until: 1.0, auto: true };

    /// `None` unless it is valid.
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let text = text.to_lowercase();
        let (auto, schedule) = match text.strip_prefix("auto").map(str::trim_start) {
            Some("") => return Some(Self::AUTO),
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

#[test]
fn weights_follow_their_schedules() {
    let specs: crate::HeadSpecs =
        "a:binary=2, b:binary=1..0, c:binary=0 .. 4 / 0.5, d:binary=Auto:0.5, e:binary".parse().unwrap();
    let at = |progress| Vec::from_iter(specs.iter().map(|head| head.weight.at(progress)));
    assert_eq!([at(0.25), at(1.0)], [[2.0, 0.75, 2.0, 0.5, 1.0], [2.0, 0.0, 4.0, 0.5, 1.0]]);
    assert_eq!(Vec::from_iter(specs.iter().map(|head| head.weight.auto)), [false, false, false, true, true]);
    for text in
        ["", "-1", "nan", "1..", "..0", "1...5", "1..0/0", "1..0/2", "1/2", "auto2", "auto:", "1..inf"]
    {
        assert_eq!(Weight::parse(text), None, "{text}");
    }
}
