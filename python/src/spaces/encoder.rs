//! Turns a Gymnasium space's observations into the flat ones that networks read, and checks them on the way.

use auxrl::core::mixed::{spell, words};
use auxrl::envs::{SPACE, read_mission};
use auxrl::{Observation, ObservationSpace};
use numpy::{PyArrayDescrMethods, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::PyString;
use serde::{Deserialize, Serialize};

use super::observations::{Bounds, Content, MAX_WORDS, Observed, Origin, Part};
use crate::errors::refuse;
use crate::values::with_numbers;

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
        let with_keys = |mut part: Part| {
            if let Content::Classes { starts, .. } = &part.content {
                part.origins = starts.iter().map(|&start| Origin::Whole(start.into())).collect();
            }
            let keys =
                part.path.iter().map(|key| Ok(key.into_pyobject(py)?.unbind())).collect::<PyResult<_>>()?;
            Ok((part, keys))
        };
        let width =
            if let ObservationSpace::Mixed(space) = observed.space() { Some(space.widths().1) } else { None };
        Ok(Self { parts: observed.parts().into_iter().map(with_keys).collect::<PyResult<_>>()?, width })
    }

    /// Reads one observation or, as a batch, a vector environment's. A number outside its bounds is read as it is, and
    /// the first such leaves a note in `stray`.
    pub fn read(
        &self,
        whole: &Bound<PyAny>,
        is_batch: bool,
        into: &mut [&mut Encoded],
        stray: &mut Option<String>,
    ) -> PyResult<()> {
        for encoded in into.iter_mut() {
            encoded.numbers.clear();
            encoded.bytes.clear();
        }
        let py = whole.py();
        for (part, keys) in &self.parts {
            let name = || {
                keys.iter().fold("observation".to_owned(), |name, key| format!("{name}[{:?}]", key.bind(py)))
            };
            let object = keys.iter().try_fold(whole.clone(), |object, key| object.get_item(key));
            let read = object.and_then(|object| part.read(&object, is_batch, into));
            let outside =
                read.map_err(|problem| match problem.is_instance_of::<pyo3::exceptions::PyException>(py) {
                    true => refuse(format!("the {} does not fit its space: {}", name(), problem.value(py))),
                    false => problem,
                })?;
            if let Some(number) = outside.filter(|_| stray.is_none()) {
                *stray = Some(format!(
                    "The {} held {number}, outside the bounds of its space. Such values are read as they are",
                    name()
                ));
            }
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

type Array<'py> = Bound<'py, PyUntypedArray>;

impl Part {
    /// Gives a number that is outside its bounds, if there is one.
    fn read(
        &self,
        object: &Bound<PyAny>,
        is_batch: bool,
        into: &mut [&mut Encoded],
    ) -> PyResult<Option<f64>> {
        if let Content::Text | Content::Mission = self.content {
            for (env, into) in into.iter_mut().enumerate() {
                self.read_text(&if is_batch { object.get_item(env)? } else { object.clone() }, into)?;
            }
            return Ok(None);
        }
        let array = self.array(object, is_batch, into.len())?;
        let size = array.len() / into.len();
        let mut outside = None;
        let read = match &self.content {
            Content::Image { shape, in_bytes: true, .. } => with_bytes(&array, |all| {
                for (pixels, into) in all.chunks(size).zip(into) {
                    outside = outside.or(self.outside(pixels));
                    interleave(pixels, *shape, &mut into.bytes);
                }
                Ok(())
            }),
            Content::View => with_bytes(&array, |all| {
                all.chunks(size).zip(into).try_for_each(|(own, into)| read_view(own, into))
            }),
            _ => self.with_floats(&array, |all| {
                all.chunks(size).zip(into).try_for_each(|(numbers, into)| {
                    outside = outside.or(self.outside(numbers));
                    self.read_floats(numbers, &mut into.numbers)
                })
            }),
        };
        read?.map_err(refuse).map(|()| outside)
    }

    /// The observations of `count` environments, checked for their size and shape.
    fn array<'py>(&self, object: &Bound<'py, PyAny>, is_batch: bool, count: usize) -> PyResult<Array<'py>> {
        static AS_ARRAY: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
        let array: Array = match object.cast() {
            Ok(array) => array.clone(),
            Err(_) => AS_ARRAY.import(object.py(), "numpy", "asarray")?.call1((object,))?.cast_into()?,
        };
        let size = match &self.content {
            Content::Classes { sizes, .. } => sizes.len(),
            Content::View => 3 * SPACE.cells(),
            content => content.outputs(),
        };
        if array.len() != size * count {
            return Err(refuse(format!("it has {} numbers, not {}", array.len(), size * count)));
        }
        if !b"biufO".contains(&array.dtype().kind()) {
            return Err(refuse(format!("it holds {}, not real numbers", array.dtype())));
        }
        let shape = array.shape().get(usize::from(is_batch)..).unwrap_or_default();
        match &self.axes {
            Some(axes) if axes.len() == shape.len() && axes != shape => {
                Err(refuse(format!("it has the shape {shape:?}, not {axes:?}")))
            }
            _ => Ok(array),
        }
    }

    /// Calls `read` with the numbers less their origins, which are taken off in the numbers' own precision.
    fn with_floats<R>(&self, array: &Array, read: impl FnOnce(&[f32]) -> R) -> PyResult<R> {
        if self.origins.is_empty() {
            return with_numbers(array, read);
        }
        let origins = self.origins.iter().cycle();
        let less = |(number, origin): (i128, &Origin)| match *origin {
            Origin::Whole(origin) => number.saturating_sub(origin) as f32,
            Origin::Real(origin) => (number as f64 - origin) as f32,
        };
        let differences: Vec<f32> = match array.dtype().kind() {
            b'i' => with_numbers(array, |all: &[i64]| {
                all.iter().map(|&number| number.into()).zip(origins).map(less).collect()
            }),
            b'u' => with_numbers(array, |all: &[u64]| {
                all.iter().map(|&number| number.into()).zip(origins).map(less).collect()
            }),
            _ => with_numbers(array, |all: &[f64]| {
                all.iter().zip(origins).map(|(number, origin)| (number - origin.value()) as f32).collect()
            }),
        }?;
        Ok(read(&differences))
    }

    fn outside<T: Copy + Into<f32>>(&self, numbers: &[T]) -> Option<f64> {
        let Bounds { low, high } = self.bounds.as_ref()?;
        let mut are_outside = numbers
            .iter()
            .zip(low)
            .zip(high)
            .map(|((&number, &low), &high)| (number.into() < low) | (number.into() > high));
        // Without an early exit, the usual case is vectorised.
        let place = are_outside
            .clone()
            .fold(false, |any, own| any | own)
            .then(|| are_outside.position(|own| own))??;
        Some(f64::from(numbers[place].into()) + self.origins.get(place).map_or(0.0, Origin::value))
    }

    fn read_floats(&self, numbers: &[f32], into: &mut Vec<f32>) -> Result<(), String> {
        match &self.content {
            Content::Image { shape, .. } => interleave(numbers, *shape, into),
            Content::Classes { sizes, starts } => {
                for ((&place, &size), &start) in numbers.iter().zip(sizes).zip(starts) {
                    if !(0.0..size as f32).contains(&place) || place.fract() != 0.0 {
                        let class = start as f64 + f64::from(place);
                        return Err(format!("{class} is not one of the {size} values from {start}"));
                    }
                    let first = into.len();
                    into.resize(first + size, 0.0);
                    into[first + place as usize] = 1.0;
                }
            }
            Content::Flags { .. } => match numbers.iter().find(|&&number| number != 0.0 && number != 1.0) {
                Some(number) => return Err(format!("it holds {number}, where a flag is 0 or 1")),
                None => into.extend_from_slice(numbers),
            },
            _ => into.extend_from_slice(numbers),
        }
        Ok(())
    }

    fn read_text(&self, text: &Bound<PyAny>, into: &mut Encoded) -> PyResult<()> {
        let text = text.cast::<PyString>()?.to_str()?.to_lowercase();
        if matches!(self.content, Content::Mission) {
            read_mission(&text, &mut into.bytes);
        } else {
            // A closing mark keeps several texts apart.
            into.bytes.extend(words(&text).chain([""]).flat_map(|word| spell::<2>(word, 1..=255)));
        }
        Ok(())
    }
}

impl Origin {
    fn value(&self) -> f64 {
        match *self {
            Self::Whole(number) => number as f64,
            Self::Real(number) => number,
        }
    }
}

/// Calls `read` with the array's bytes. One of another type must hold only numbers that a byte can.
fn with_bytes(array: &Array, read: impl FnOnce(&[u8]) -> Result<(), String>) -> PyResult<Result<(), String>> {
    if array.dtype().is_equiv_to(&numpy::dtype::<u8>(array.py())) {
        return with_numbers(array, read);
    }
    with_numbers(array, |numbers: &[f64]| {
        match numbers.iter().find(|&&number| f64::from(number as u8) != number) {
            Some(number) => Err(format!(
                "it holds {number}, which is no `uint8`; scale it to whole numbers from 0 to 255, or declare a Box of floats"
            )),
            None => read(&numbers.iter().map(|&number| number as u8).collect::<Vec<_>>()),
        }
    })
}

fn read_view(parts: &[u8], into: &mut Encoded) -> Result<(), String> {
    for cell in parts.as_chunks::<3>().0 {
        let unknown = || {
            format!(
                "{cell:?} is no cell of Minigrid's; `observation=\"image=channels_last\"` reads any cells"
            )
        };
        into.bytes.push(SPACE.encode(*cell).ok_or_else(unknown)?);
    }
    Ok(())
}

/// Adds an image with the channels of all its planes side by side.
fn interleave<T: Copy>(pixels: &[T], [planes, .., channels]: [u16; 4], into: &mut Vec<T>) {
    let first = into.len();
    let planes = usize::from(planes);
    let channels = usize::from(channels);
    into.extend_from_slice(pixels);
    for (plane, pixels) in pixels.chunks(pixels.len() / planes).enumerate().filter(|_| planes > 1) {
        for channel in 0..channels {
            let places = into[first + plane * channels + channel..].iter_mut().step_by(planes * channels);
            places.zip(pixels[channel..].iter().step_by(channels)).for_each(|(place, &value)| *place = value);
        }
    }
}
