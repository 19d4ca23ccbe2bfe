//! The forms in which one step's labels can arrive.

use std::borrow::Borrow;
use std::collections::{BTreeMap, HashMap};
use std::hash::{BuildHasher, Hash};

use auxrl_core::Value;
use ndarray::{ArrayView, ArrayViewD, AsArray, Axis, Dimension, Ix1};

/// One step's side information, for each of some environments. Only the names that heads want are read.
pub trait LabelSource {
    /// How many environments have an entry, or a place for one, under this name.
    fn environments(&self, name: &str) -> Option<usize>;

    /// `None` where the name is absent.
    fn get(&self, name: &str, env: usize) -> Option<Value>;

    /// Every name present, for error messages.
    fn names(&self) -> Vec<String>;
}

macro_rules! maps_are_sources {
    ($([$($generics:tt)*] $maps:ty;)*) => {$(
        /// A map of names to values for each environment.
        impl<$($generics)*> LabelSource for $maps {
            fn environments(&self, _: &str) -> Option<usize> {
                Some(self.len())
            }

            fn get(&self, name: &str, env: usize) -> Option<Value> {
                self[env].get(name).cloned().map(Into::into)
            }

            fn names(&self) -> Vec<String> {
                self.iter().flat_map(|map| map.keys()).map(|name| name.borrow().to_owned()).collect()
            }
        }
    )*};
}
maps_are_sources! {
    [K: Borrow<str> + Eq + Hash, V: Clone + Into<Value>, S: BuildHasher] [HashMap<K, V, S>];
    [K: Borrow<str> + Eq + Hash, V: Clone + Into<Value>, S: BuildHasher] Vec<HashMap<K, V, S>>;
    [K: Borrow<str> + Ord, V: Clone + Into<Value>] [BTreeMap<K, V>];
    [K: Borrow<str> + Ord, V: Clone + Into<Value>] Vec<BTreeMap<K, V>>;
}

/// An array for each name, whose first axis is the environment: `[P]`, or `[P, ..]` for a label that is an array.
#[derive(Default)]
pub struct Columns<'a> {
    columns: Vec<Column<'a>>,
}

struct Column<'a> {
    name: &'a str,
    values: ArrayViewD<'a, f32>,
    present: Option<ArrayView<'a, bool, Ix1>>,
}

impl<'a> Columns<'a> {
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a label that every environment has.
    pub fn with<D: Dimension>(mut self, name: &'a str, values: impl AsArray<'a, f32, D>) -> Self {
        self.columns.push(Column { name, values: values.into().into_dyn(), present: None });
        self
    }

    /// Adds a label that is missing, whatever its value, where `present` is false.
    pub fn with_mask<D: Dimension>(
        mut self,
        name: &'a str,
        values: impl AsArray<'a, f32, D>,
        present: impl AsArray<'a, bool>,
    ) -> Self {
        self.columns.push(Column { name, values: values.into().into_dyn(), present: Some(present.into()) });
        self
    }

    fn find(&self, name: &str) -> Option<&Column<'a>> {
        self.columns.iter().rfind(|column| column.name == name)
    }
}

impl LabelSource for Columns<'_> {
    /// A column whose mask has another length covers no environment.
    fn environments(&self, name: &str) -> Option<usize> {
        let column = self.find(name)?;
        let rows = column.values.shape().first().copied();
        Some(rows.filter(|&rows| column.present.is_none_or(|mask| mask.len() == rows)).unwrap_or(0))
    }

    fn get(&self, name: &str, env: usize) -> Option<Value> {
        let Column { values, present, .. } = self.find(name)?;
        Some(match values.ndim() {
            _ if present.is_some_and(|mask| !mask[env]) => Value::Missing,
            1 => Value::Number(values[[env]]),
            _ => Value::Numbers(values.index_axis(Axis(0), env).iter().copied().collect()),
        })
    }

    fn names(&self) -> Vec<String> {
        self.columns.iter().map(|column| column.name.into()).collect()
    }
}
