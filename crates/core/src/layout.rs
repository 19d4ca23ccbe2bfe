//! What a label has beside its kind: the shape of its array, and the names of its classes.

use std::sync::{Arc, Mutex, MutexGuard};

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Layout {
    /// Empty for a single element.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub shape: Vec<usize>,
    #[serde(default, skip_serializing_if = "ClassNames::is_empty")]
    pub classes: ClassNames,
}

impl Layout {
    pub fn of_shape(shape: &[usize]) -> Self {
        Self { shape: shape.into(), ..Self::default() }
    }

    pub fn elements(&self) -> usize {
        self.shape.iter().fold(1, |count, &side| count.saturating_mul(side))
    }
}

/// The name of each class. Clones share one list.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(from = "Vec<String>", into = "Vec<String>")]
pub struct ClassNames {
    names: Arc<Mutex<Vec<String>>>,
    /// Whether a new name takes the next class. That order would vary between environments that threads step.
    is_open: bool,
    /// Whether the classes are whole numbers that do not count from 0, so that numbers are looked up as names.
    are_numbers: bool,
}

impl ClassNames {
    /// Every class is named, so any other name is an error.
    pub fn declared(names: Vec<String>) -> Self {
        let are_numbers = !names.is_empty() && names.iter().all(|name| name.parse::<i64>().is_ok());
        Self { names: Arc::new(names.into()), is_open: false, are_numbers }
    }

    /// Further names take classes in the order in which they arrive.
    pub fn open(self) -> Self {
        Self { is_open: true, ..self }
    }

    pub fn names(&self) -> Vec<String> {
        self.lock().clone()
    }

    pub fn is_empty(&self) -> bool {
        self.lock().is_empty()
    }

    pub fn are_numbers(&self) -> bool {
        self.are_numbers
    }

    /// The class of this name, among `count` classes. An error says what is wrong with the label.
    pub fn class_of(&self, name: &str, count: usize) -> Result<usize, String> {
        let mut names = self.lock();
        if let Some(class) = names.iter().position(|known| known == name) {
            return Ok(class);
        }
        if self.is_open && names.len() < count {
            names.push(name.into());
            return Ok(names.len() - 1);
        }
        Err(match names.is_empty() {
            true => format!("is the text {name:?}; name the classes, as in `multiclass({name}|other)`"),
            false => format!("is {name:?}, and its {} classes are {}", names.len(), names.join(", ")),
        })
    }

    fn lock(&self) -> MutexGuard<'_, Vec<String>> {
        self.names.lock().expect("nothing panics under this lock")
    }
}

/// An open list grows as labels arrive, so it cannot tell two labels apart.
impl PartialEq for ClassNames {
    fn eq(&self, other: &Self) -> bool {
        self.is_open && other.is_open || self.names() == other.names()
    }
}

impl From<Vec<String>> for ClassNames {
    fn from(names: Vec<String>) -> Self {
        Self { are_numbers: false, ..Self::declared(names) }.open()
    }
}

impl From<ClassNames> for Vec<String> {
    fn from(classes: ClassNames) -> Self {
        classes.names()
    }
}
