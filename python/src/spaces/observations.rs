//! Turns a Gymnasium space's observations into the flat ones that networks read.

use anyhow::{Result, ensure};
use auxrl::core::mixed::{spell, words};
use auxrl::core::{ImageSpace, MixedSpace};
use auxrl::envs::{SPACE, read_mission};
use auxrl::{Observation, ObservationSpace};
use numpy::Element;
use pyo3::prelude::*;
use pyo3::types::PyString;
use serde::{Deserialize, Serialize};

use crate::errors::refuse;
use crate::values::with_numbers;

/// In all of an observation's texts together. Each word takes two letters.
const MAX_WORDS: usize = 256;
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
    path: Vec<Key>,
    #[serde(flatten)]
    content: Content,
}

#[derive(Clone, Serialize, Deserialize, IntoPyObjectRef)]
#[serde(untagged)]
enum Key {
    Index(i64),
    Name(String),
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
enum Content {
    Measures {
        size: usize,
    },
    Flags {
        size: usize,
    },
    /// Each becomes a flag for each of its values.
    Classes {
        sizes: Vec<usize>,
        starts: Vec<i64>,
    },
    /// Its shape is planes, rows, columns and channels. The planes become further channels.
    Image {
        shape: [u16; 4],
        in_bytes: bool,
    },
    Text,
    #[serde(skip)]
    View,
    #[serde(skip)]
    Mission,
}

impl Observed {
    /// One array of numbers.
    pub fn measures(size: usize) -> Self {
        Self::Parts(vec![Part { path: Vec::new(), content: Content::Measures { size } }])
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
    fn parts(&self) -> Vec<Part> {
        let named = |name: &str, content| Part { path: vec![Key::Name(name.into())], content };
        let Self::Parts(parts) = self else {
            return vec![named("image", Content::View), named("mission", Content::Mission)];
        };
        let mut parts = parts.clone();
        parts.sort_by_key(|part| match part.content {
            Content::Measures { .. } => 0,
            Content::Flags { .. } | Content::Classes { .. } => 1,
            Content::Image { .. } => 2,
            _ => 3,
        });
        parts
    }

    pub fn space(&self) -> ObservationSpace {
        let Self::Parts(parts) = self else { return ObservationSpace::Symbolic(SPACE) };
        let (mut space, mut images) = (MixedSpace::default(), 0);
        for Part { content, .. } in parts {
            match *content {
                Content::Measures { size } => space.measures += size,
                Content::Flags { .. } | Content::Classes { .. } => space.flags += content.outputs(),
                Content::Image { shape: [planes, rows, columns, channels], in_bytes } => {
                    let shape = [rows, columns, planes.saturating_mul(channels)];
                    space.images[images] = Some(ImageSpace { shape, in_bytes });
                    images += 1;
                }
                _ => space.letters = 2 * MAX_WORDS,
            }
        }
        ObservationSpace::Mixed(space)
    }
}

impl Content {
    fn outputs(&self) -> usize {
        match self {
            Self::Measures { size } | Self::Flags { size } => *size,
            Self::Classes { sizes, .. } => sizes.iter().copied().fold(0, usize::saturating_add),
            Self::Image { shape, .. } => shape.iter().map(|&side| usize::from(side)).product(),
            _ => 0,
        }
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Encoded {
    numbers: Vec<f32>,
    #[serde(with = "serde_bytes")]
    bytes: Vec<u8>,
}

impl Encoded {
    pub fn observation(&self, space: &ObservationSpace) -> Observation<'_> {
        match space {
            ObservationSpace::Symbolic(space) => {
                let (cells, mission) = self.bytes.split_at(space.cells());
                Observation::Symbolic { cells, mission }
            }
            _ => Observation::Mixed { numbers: &self.numbers, bytes: &self.bytes },
        }
    }
}

pub struct Encoder {
    /// Each with its path as Python's objects.
    parts: Vec<(Part, Vec<Py<PyAny>>)>,
    /// The bytes that an observation is padded to.
    width: Option<usize>,
}

impl Encoder {
    pub fn new(py: Python, observed: &Observed) -> PyResult<Self> {
        let with_keys = |part: Part| {
            let keys =
                part.path.iter().map(|key| Ok(key.into_pyobject(py)?.unbind())).collect::<PyResult<_>>()?;
            Ok((part, keys))
        };
        let width =
            if let ObservationSpace::Mixed(space) = observed.space() { Some(space.widths().1) } else { None };
        Ok(Self { parts: observed.parts().into_iter().map(with_keys).collect::<PyResult<_>>()?, width })
    }

    pub fn read_one(&self, observation: &Bound<PyAny>, into: &mut Encoded) -> PyResult<()> {
        self.read(observation, false, &mut [into])
    }

    /// Reads a vector environment's observations.
    pub fn read_each(&self, observations: &Bound<PyAny>, into: &mut [&mut Encoded]) -> PyResult<()> {
        self.read(observations, true, into)
    }

    fn read(&self, whole: &Bound<PyAny>, is_batch: bool, into: &mut [&mut Encoded]) -> PyResult<()> {
        for encoded in into.iter_mut() {
            encoded.numbers.clear();
            encoded.bytes.clear();
        }
        for (part, keys) in &self.parts {
            let object = keys.iter().try_fold(whole.clone(), |object, key| object.get_item(key));
            object.and_then(|object| part.content.read(&object, is_batch, into)).map_err(|problem| {
                let path: String = keys.iter().map(|key| format!("[{:?}]", key.bind(whole.py()))).collect();
                refuse(format!("the observation{path} does not fit its space: {}", problem.value(whole.py())))
            })?;
        }
        let Some(width) = self.width else { return Ok(()) };
        into.iter_mut().try_for_each(|Encoded { bytes, .. }| match bytes.len() <= width {
            true => {
                bytes.resize(width, 0);
                Ok(())
            }
            false => Err(refuse(format!("the observation has more than {MAX_WORDS} words"))),
        })
    }
}

impl Content {
    fn read(&self, object: &Bound<PyAny>, is_batch: bool, into: &mut [&mut Encoded]) -> PyResult<()> {
        match self {
            Self::Measures { size } | Self::Flags { size } => {
                split(object, *size, into, |numbers: &[f32], into| {
                    into.numbers.extend_from_slice(numbers);
                    Ok(())
                })
            }
            Self::Classes { sizes, starts } => split(object, sizes.len(), into, |classes: &[f64], into| {
                for ((&class, &size), &start) in classes.iter().zip(sizes).zip(starts) {
                    let (first, place) = (into.numbers.len(), class - start as f64);
                    if !(0.0..size as f64).contains(&place) || place.fract() != 0.0 {
                        return Err(format!("{class} is not one of the {size} values from {start}"));
                    }
                    into.numbers.resize(first + size, 0.0);
                    into.numbers[first + place as usize] = 1.0;
                }
                Ok(())
            }),
            Self::Image { shape, in_bytes } => match in_bytes {
                true => split(object, self.outputs(), into, |pixels, into| {
                    interleave(pixels, *shape, &mut into.bytes)
                }),
                false => split(object, self.outputs(), into, |pixels, into| {
                    interleave(pixels, *shape, &mut into.numbers)
                }),
            },
            Self::View => split(object, 3 * SPACE.cells(), into, |parts: &[u8], into| {
                for cell in parts.as_chunks::<3>().0 {
                    into.bytes.push(
                        SPACE.encode(*cell).ok_or_else(|| format!("{cell:?} is no cell of Minigrid's"))?,
                    );
                }
                Ok(())
            }),
            Self::Text | Self::Mission => into.iter_mut().enumerate().try_for_each(|(env, into)| {
                let text = if is_batch { object.get_item(env)? } else { object.clone() };
                let text = text.cast::<PyString>()?.to_str()?.to_lowercase();
                if matches!(self, Self::Mission) {
                    read_mission(&text, &mut into.bytes);
                } else {
                    // A closing mark keeps several texts apart.
                    into.bytes.extend(words(&text).chain([""]).flat_map(|word| spell::<2>(word, 1..=255)));
                }
                Ok(())
            }),
        }
    }
}

/// Hands each environment its `size` numbers.
fn split<'py, T: Element + Copy + for<'a> FromPyObject<'a, 'py> + 'py>(
    object: &Bound<'py, PyAny>,
    size: usize,
    into: &mut [&mut Encoded],
    mut take: impl FnMut(&[T], &mut Encoded) -> Result<(), String>,
) -> PyResult<()> {
    let taken = with_numbers(object, |all: &[T]| match all.len() == size * into.len() {
        true => all.chunks(size).zip(into).try_for_each(|(own, into)| take(own, into)),
        false => Err(format!("it has {} numbers, not {}", all.len(), size * into.len())),
    });
    taken?.map_err(refuse)
}

/// Adds an image with the channels of all its planes side by side.
fn interleave<T: Copy>(
    pixels: &[T],
    [planes, .., channels]: [u16; 4],
    into: &mut Vec<T>,
) -> Result<(), String> {
    let (first, planes, channels) = (into.len(), usize::from(planes), usize::from(channels));
    into.extend_from_slice(pixels);
    for (plane, pixels) in pixels.chunks(pixels.len() / planes).enumerate().filter(|_| planes > 1) {
        for channel in 0..channels {
            let places = into[first + plane * channels + channel..].iter_mut().step_by(planes * channels);
            places.zip(pixels[channel..].iter().step_by(channels)).for_each(|(place, &value)| *place = value);
        }
    }
    Ok(())
}
