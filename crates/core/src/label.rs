use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// What a label holds, which decides its head's outputs, loss and metrics.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// 0 or 1.
    Binary,
    /// A class below this count.
    Multiclass(usize),
    /// A number from 0 to 1.
    Continuous01,
    /// This many numbers, in any units.
    Continuous(usize),
}

impl Kind {
    /// The most classes or numbers that a kind written as text can have.
    pub const MAX_SIZE: usize = 65_536;

    /// How many numbers a head of this kind puts out.
    pub fn outputs(self) -> usize {
        match self {
            Self::Binary | Self::Continuous01 => 1,
            Self::Multiclass(size) | Self::Continuous(size) => size,
        }
    }

    /// How many numbers a label of this kind holds.
    pub fn values(self) -> usize {
        if let Self::Continuous(size) = self { size } else { 1 }
    }

    #[inline]
    pub fn admits(self, value: f32) -> bool {
        match self {
            Self::Binary => value == 0.0 || value == 1.0,
            Self::Multiclass(classes) => {
                value >= 0.0 && value < classes as f32 && value == value as u32 as f32
            }
            Self::Continuous01 => (0.0..=1.0).contains(&value),
            Self::Continuous(_) => value.is_finite(),
        }
    }

    /// Whether every label of the `other` kind is also a label of this one.
    pub fn covers(self, other: Self) -> bool {
        match (self, other) {
            (Self::Continuous(size), _) => size == other.values(),
            (Self::Multiclass(classes), Self::Multiclass(needed)) => classes >= needed,
            (_, Self::Binary) => true,
            _ => self == other,
        }
    }

    /// The values that [`Kind::admits`], in words.
    pub fn range(self) -> String {
        match self {
            Self::Binary => "0 or 1".into(),
            Self::Multiclass(classes) => format!("a whole number from 0 to {}", classes.saturating_sub(1)),
            Self::Continuous01 => "a number from 0 to 1".into(),
            Self::Continuous(_) => "a finite number".into(),
        }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Binary => f.pad("binary"),
            Self::Multiclass(classes) => f.pad(&format!("multiclass{classes}")),
            Self::Continuous01 => f.pad("continuous01"),
            Self::Continuous(1) => f.pad("continuous"),
            Self::Continuous(size) => f.pad(&format!("continuous{size}")),
        }
    }
}

#[derive(Debug, thiserror::Error)]
#[error(
    "unknown kind `{0}`; the kinds are binary, multiclassN (N from 2), continuous01, continuous and \
     continuousN, with N up to {max}", max = Kind::MAX_SIZE
)]
pub struct KindError(String);

impl FromStr for Kind {
    type Err = KindError;

    fn from_str(text: &str) -> Result<Self, KindError> {
        let lower = text.trim().to_lowercase();
        let size = |prefix: &str, least: usize| {
            let digits = lower.strip_prefix(prefix).filter(|digits| !digits.starts_with('0'))?;
            digits.parse().ok().filter(|size| (least..=Self::MAX_SIZE).contains(size))
        };
        match lower.as_str() {
            "binary" => Some(Self::Binary),
            "continuous01" => Some(Self::Continuous01),
            "continuous" => Some(Self::Continuous(1)),
            _ => size("multiclass", 2).map(Self::Multiclass).or(size("continuous", 1).map(Self::Continuous)),
        }
        .ok_or_else(|| KindError(text.trim().into()))
    }
}

/// A label that an environment offers.
#[derive(Clone, Debug, PartialEq)]
pub struct LabelSpec {
    pub name: String,
    pub kind: Kind,
    /// Known only once the action is taken, and paired with the observation acted on.
    pub outcome: bool,
    pub meaning: String,
}

/// One entry of an environment's side information. Only numbers can be labels.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Value {
    /// No label at this step: it is left out of the loss and the metrics.
    Missing,
    Number(f32),
    Numbers(Vec<f32>),
    Text(String),
    Map(BTreeMap<String, Value>),
}

impl Value {
    /// The value, if it is a single number.
    pub fn number(&self) -> Option<f32> {
        if let Self::Number(number) = self { Some(*number) } else { None }
    }

    /// Copies a label of this kind, and nothing else. Tells whether it is present, or what is wrong with it.
    pub fn store(&self, kind: Kind, into: &mut [f32]) -> Result<bool, String> {
        let numbers = match self {
            Self::Missing => return Ok(false),
            Self::Number(number) => std::slice::from_ref(number),
            Self::Numbers(numbers) => numbers,
            Self::Text(_) => return Err("is text, not a number".into()),
            Self::Map(_) => return Err("is a map, not a number".into()),
        };
        if numbers.len() != into.len() {
            return Err(format!("has {} numbers, where {kind} takes {}", numbers.len(), into.len()));
        }
        if let Some(number) = numbers.iter().find(|&&number| !kind.admits(number)) {
            return Err(format!("is {number}, where {kind} takes {}", kind.range()));
        }
        into.copy_from_slice(numbers);
        Ok(true)
    }
}

macro_rules! value_from_number {
    ($($number:ty),*) => {$(
        impl From<$number> for Value {
            fn from(number: $number) -> Self {
                Self::Number(number as f32)
            }
        }
    )*};
}
value_from_number!(f32, f64, u8, i32, u32, i64, u64, usize);

impl From<bool> for Value {
    fn from(truth: bool) -> Self {
        u8::from(truth).into()
    }
}

impl From<Vec<f32>> for Value {
    fn from(numbers: Vec<f32>) -> Self {
        Self::Numbers(numbers)
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::Text(text.into())
    }
}

impl<T: Into<Value>> From<Option<T>> for Value {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Missing, Into::into)
    }
}

#[test]
fn kinds_read_as_they_print() {
    let kinds = [
        ("binary", Kind::Binary),
        ("multiclass9", Kind::Multiclass(9)),
        ("continuous01", Kind::Continuous01),
        ("continuous", Kind::Continuous(1)),
        ("continuous3", Kind::Continuous(3)),
    ];
    for (text, kind) in kinds {
        assert_eq!(text.parse::<Kind>().unwrap(), kind);
        assert_eq!(kind.to_string(), text);
    }
    for text in ["multiclass", "multiclass1", "continuous0", "continuous02", "multiclass99999999", "bool"] {
        assert!(text.parse::<Kind>().is_err(), "{text}");
    }
}
