//! The parts of an observation, and where each goes in the flat one that networks read.

use anyhow::{Result, ensure};
use auxrl::ObservationSpace;
use auxrl::core::{ImageSpace, MixedSpace};
use auxrl::envs::SPACE;
use pyo3::prelude::*;
use serde::{Deserialize, Serialize};

/// In all of an observation's texts together. Each word takes two letters.
pub const MAX_WORDS: usize = 256;
const MAX_NUMBERS: usize = 1 << 24;

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Observed {
    /// A symbolic view and a mission, read as those of the built-in levels are.
    Minigrid,
    Parts(Vec<Part>),
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Part {
    /// The keys and indices that lead to it.
    pub path: Vec<Key>,
    #[serde(flatten)]
    pub content: Content,
    /// The shape of its space.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub axes: Option<Vec<usize>>,
    /// For each number, what is taken from it before it is rounded to 32 bits. Empty where nothing is.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub origins: Vec<Origin>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bounds: Option<Bounds>,
}

/// For each number, less its origin.
#[derive(Clone, Serialize, Deserialize)]
pub struct Bounds {
    pub low: Vec<f32>,
    pub high: Vec<f32>,
}

/// It is kept as text, since JSON's numbers hold neither every integer nor every float.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum Origin {
    Whole(i128),
    Real(f64),
}

impl TryFrom<String> for Origin {
    type Error = std::num::ParseFloatError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse().map(Self::Whole).or_else(|_| text.parse().map(Self::Real))
    }
}

impl From<Origin> for String {
    fn from(origin: Origin) -> Self {
        match origin {
            Origin::Whole(number) => number.to_string(),
            Origin::Real(number) => format!("{number:?}"),
        }
    }
}

impl Part {
    fn new(path: Vec<Key>, content: Content) -> Self {
        Self { path, content, axes: None, origins: Vec::new(), bounds: None }
    }
}

#[derive(Clone, Serialize, Deserialize, IntoPyObjectRef)]
#[serde(untagged)]
pub enum Key {
    Index(i64),
    Name(String),
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub enum Content {
    Measures {
        size: usize,
    },
    Flags {
        size: usize,
    },
    /// Numbers that the network gets as they are.
    Unscaled {
        size: usize,
    },
    /// Each becomes a flag for each of its values.
    Classes {
        sizes: Vec<usize>,
        starts: Vec<i64>,
    },
    /// An image's shape is planes, rows, columns and channels. The planes become further channels.
    Image {
        shape: [u16; 4],
        in_bytes: bool,
        #[serde(default = "always")]
        is_standardized: bool,
    },
    Text,
    #[serde(skip)]
    View,
    #[serde(skip)]
    Mission,
}

fn always() -> bool {
    true
}

impl Observed {
    /// One array of numbers.
    pub fn measures(size: usize) -> Self {
        Self::Parts(vec![Part::new(Vec::new(), Content::Measures { size })])
    }

    pub fn without_bounds(&self) -> Self {
        let Self::Parts(parts) = self else { return Self::Minigrid };
        Self::Parts(parts.iter().map(|part| Part { bounds: None, ..part.clone() }).collect())
    }

    pub fn check(&self) -> Result<()> {
        let parts = self.parts();
        let images = parts.iter().filter(|part| matches!(part.content, Content::Image { .. })).count();
        ensure!(
            images <= MixedSpace::MAX_IMAGES,
            "an observation has {images} images, and the most is {}",
            MixedSpace::MAX_IMAGES
        );
        let numbers = parts.iter().map(|part| part.content.outputs()).fold(0, usize::saturating_add);
        ensure!(
            numbers <= MAX_NUMBERS,
            "an observation comes to {numbers} numbers, and the most is {MAX_NUMBERS}"
        );
        Ok(())
    }

    /// In the order in which a flat observation holds them.
    pub fn parts(&self) -> Vec<Part> {
        let named = |name: &str, content| Part::new(vec![Key::Name(name.into())], content);
        let Self::Parts(parts) = self else {
            return vec![named("image", Content::View), named("mission", Content::Mission)];
        };
        let mut parts = parts.clone();
        parts.sort_by_key(|part| match part.content {
            Content::Measures { .. } => 0,
            Content::Flags { .. } | Content::Unscaled { .. } | Content::Classes { .. } => 1,
            Content::Image { .. } => 2,
            _ => 3,
        });
        parts
    }

    pub fn space(&self) -> ObservationSpace {
        let Self::Parts(parts) = self else { return ObservationSpace::Symbolic(SPACE) };
        let mut space = MixedSpace::default();
        let mut images = 0;
        for Part { content, .. } in parts {
            match *content {
                Content::Measures { size } => space.measures += size,
                Content::Flags { .. } | Content::Unscaled { .. } | Content::Classes { .. } => {
                    space.flags += content.outputs()
                }
                Content::Image { shape: [planes, rows, columns, channels], in_bytes, is_standardized } => {
                    let shape = [rows, columns, planes.saturating_mul(channels)];
                    space.images[images] = Some(ImageSpace { shape, in_bytes, is_standardized });
                    images += 1;
                }
                _ => space.letters = 2 * MAX_WORDS,
            }
        }
        ObservationSpace::Mixed(space)
    }
}

impl Content {
    pub fn outputs(&self) -> usize {
        match self {
            Self::Measures { size } | Self::Flags { size } | Self::Unscaled { size } => *size,
            Self::Classes { sizes, .. } => sizes.iter().copied().fold(0, usize::saturating_add),
            Self::Image { shape, .. } => shape.iter().map(|&side| usize::from(side)).product(),
            _ => 0,
        }
    }
}
