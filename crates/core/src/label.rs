use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::{ClassNames, Layout};

/// What each element of a label holds, which decides its head's outputs, loss and metrics.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Kind {
    /// 0 or 1.
    Binary,
    /// A class below this count.
    Multiclass(usize),
    /// A number from 0 to 1.
    Continuous01,
    /// This many numbers, in any units.
    Continuous(usize),
    /// In radians. It is predicted as its cosine and its sine.
    Angle,
}

impl Kind {
    /// The most classes or numbers that a kind written as text can have.
    pub const MAX_SIZE: usize = 65_536;

    /// How many numbers a head of this kind puts out for each element.
    pub fn outputs(self) -> usize {
        match self {
            Self::Binary | Self::Continuous01 => 1,
            Self::Angle => 2,
            Self::Multiclass(size) | Self::Continuous(size) => size,
        }
    }

    /// How many numbers an element of this kind holds.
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
            Self::Continuous(_) | Self::Angle => value.is_finite(),
        }
    }

    /// The first element that is neither NaN nor one that [`Kind::admits`].
    pub fn first_refused(self, elements: &[f32]) -> Option<f32> {
        // A fold has no early exit, so it runs on vectors.
        let are_all_admitted = match self {
            Self::Binary => elements.iter().fold(true, |all, &flag| all & ((flag == 0.0) | (flag == 1.0))),
            Self::Continuous(_) => elements.iter().fold(true, |all, number| all & number.is_finite()),
            _ => false,
        };
        let mut doubtful = if are_all_admitted { &[] } else { elements }.iter().copied();
        doubtful.find(|&element| !element.is_nan() && !self.admits(element))
    }

    /// Whether every label of the `other` kind is also a label of this one.
    pub fn covers(self, other: Self) -> bool {
        match (self, other) {
            (Self::Continuous(size), _) => size == other.values(),
            (Self::Angle, _) => other.values() == 1,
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
            Self::Continuous(_) | Self::Angle => "a finite number".into(),
        }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Binary => f.pad("binary"),
            Self::Multiclass(classes) => f.pad(&format!("multiclass{classes}")),
            Self::Continuous01 => f.pad("continuous01"),
            Self::Angle => f.pad("angle"),
            Self::Continuous(1) => f.pad("continuous"),
            Self::Continuous(size) => f.pad(&format!("continuous{size}")),
        }
    }
}

#[derive(Debug, thiserror::Error)]
#[error(
    "unknown kind `{0}`; the kinds are binary, multiclassN (N from 2), continuous01, continuous, \
     continuousN and angle, with N up to {max}", max = Kind::MAX_SIZE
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
            "angle" => Some(Self::Angle),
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
    pub layout: Layout,
    /// Known only once the action is taken, and paired with the observation acted on.
    pub outcome: bool,
    pub meaning: String,
}

impl LabelSpec {
    /// A single element that describes the observation it arrives with.
    pub fn new(name: &str, kind: Kind) -> Self {
        Self { name: name.into(), kind, layout: Layout::default(), outcome: false, meaning: String::new() }
    }

    /// The numbers in one frame's label.
    pub fn values(&self) -> usize {
        self.kind.values() * self.layout.elements()
    }
}

/// One entry of an environment's side information.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Value {
    /// No label at this step: it is left out of the loss and the metrics.
    Missing,
    Number(f32),
    /// The elements of an array, in row-major order. NaN is a missing element.
    Numbers(Vec<f32>),
    /// The name of a class.
    Text(String),
    /// The elements of an array that holds more than numbers.
    List(Vec<Value>),
    Map(BTreeMap<String, Value>),
}

impl Value {
    /// The value, if it is a single number.
    pub fn number(&self) -> Option<f32> {
        if let Self::Number(number) = self { Some(*number) } else { None }
    }

    /// With the entries of any map, in the order of their keys, as the elements of one array.
    pub fn flattened(self) -> Self {
        fn elements(value: Value) -> Vec<Value> {
            match value {
                Value::Map(entries) => entries.into_values().flat_map(elements).collect(),
                Value::List(parts) => parts.into_iter().flat_map(elements).collect(),
                Value::Numbers(numbers) => numbers
                    .into_iter()
                    .map(|number| if number.is_nan() { Value::Missing } else { number.into() })
                    .collect(),
                single => vec![single],
            }
        }
        if let Self::Map(_) = self { Self::List(elements(self)) } else { self }
    }

    /// Copies a label of this kind and layout, with NaN for its missing elements. Tells whether any element is present, or what
    /// is wrong with the label.
    pub fn store(&self, kind: Kind, layout: &Layout, into: &mut [f32]) -> Result<bool, String> {
        let count = match self {
            Self::Missing => return Ok(false),
            Self::Map(_) => return Err("is a map, not a number; name one of its keys after a dot".into()),
            Self::Number(_) | Self::Text(_) => 1,
            Self::Numbers(numbers) => numbers.len(),
            Self::List(elements) => elements.len(),
        };
        if count != into.len() {
            let advice = if into.len() == 1 {
                format!("; for an array, write its shape, as in `{kind}[{count}]`")
            } else {
                String::new()
            };
            return Err(format!("has {count} numbers, where its head takes {}{advice}", into.len()));
        }
        match self {
            Self::Numbers(numbers) if count > 1 && !layout.classes.are_numbers() => {
                if let Some(wrong) = kind.first_refused(numbers) {
                    return Err(format!("holds {wrong}, where {kind} takes {}", kind.range()));
                }
                into.copy_from_slice(numbers);
            }
            Self::Numbers(numbers) => {
                for (into, &number) in into.iter_mut().zip(numbers) {
                    let is_missing = number.is_nan() && count > 1;
                    *into = if is_missing {
                        number
                    } else {
                        Self::Number(number).element(kind, &layout.classes)?
                    };
                }
            }
            Self::List(elements) => {
                for (into, element) in into.iter_mut().zip(elements) {
                    *into = element.element(kind, &layout.classes)?;
                }
            }
            single => into[0] = single.element(kind, &layout.classes)?,
        }
        Ok(into.iter().any(|element| !element.is_nan()))
    }

    /// One element as a number, which is NaN if it is missing.
    fn element(&self, kind: Kind, classes: &ClassNames) -> Result<f32, String> {
        let class_of = |name: &str, count| classes.class_of(name, count).map(|class| class as f32);
        match (self, kind) {
            (Self::Missing, _) => Ok(f32::NAN),
            (Self::Text(name), Kind::Multiclass(count)) => class_of(name, count),
            (Self::Number(number), Kind::Multiclass(count)) if classes.are_numbers() => {
                class_of(&(number + 0.0).to_string(), count)
            }
            (&Self::Number(number), _) if kind.admits(number) => Ok(number),
            (Self::Number(number), _) => Err(format!("is {number}, where {kind} takes {}", kind.range())),
            (Self::Text(_), _) => Err("is text, not a number; only a multiclass head takes names".into()),
            _ => Err("holds arrays of different sizes, or maps".into()),
        }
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
        ("angle", Kind::Angle),
    ];
    for (text, kind) in kinds {
        assert_eq!(text.parse::<Kind>().unwrap(), kind);
        assert_eq!(kind.to_string(), text);
    }
    for text in ["multiclass", "multiclass1", "continuous0", "continuous02", "multiclass99999999", "bool"] {
        assert!(text.parse::<Kind>().is_err(), "{text}");
    }
}
