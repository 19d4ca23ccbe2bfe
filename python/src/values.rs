//! Reads numbers and labels, in whatever form Python programs give them.

use auxrl::Value;
use numpy::{
    AllowTypeChange, Element, PyArrayDescrMethods, PyArrayLikeDyn, PyUntypedArray, PyUntypedArrayMethods,
};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyFloat, PyInt, PyList, PyString, PyTuple};

use crate::errors::refuse;

/// The most levels of lists and dicts in a label.
const DEEPEST: usize = 16;

/// Calls `read` with the numbers of a scalar, a list or an array of any type, in C's order.
pub fn with_numbers<'py, T, R>(object: &Bound<'py, PyAny>, read: impl FnOnce(&[T]) -> R) -> PyResult<R>
where
    T: Element + Copy + for<'a> FromPyObject<'a, 'py> + 'py,
{
    let array: PyArrayLikeDyn<T, AllowTypeChange> = object.extract()?;
    Ok(match array.as_slice() {
        Ok(numbers) if array.is_c_contiguous() => read(numbers),
        _ => read(&array.as_array().iter().copied().collect::<Vec<T>>()),
    })
}

pub fn floats(object: &Bound<PyAny>) -> PyResult<Vec<f32>> {
    with_numbers(object, <[f32]>::to_vec)
}

/// `what` names it in the error, if it is not `count` long.
pub fn sized<T>(values: Vec<T>, count: usize, what: &str) -> PyResult<Vec<T>> {
    match values.len() {
        found if found == count => Ok(values),
        found => Err(refuse(format!("{what} has {found} entries, not {count}"))),
    }
}

pub fn mask(object: &Bound<PyAny>, count: usize, what: &str) -> PyResult<Vec<bool>> {
    sized(with_numbers(object, <[bool]>::to_vec)?, count, what)
}

pub fn of_numbers(numbers: &[f32]) -> Value {
    if let [number] = numbers { Value::Number(*number) } else { Value::Numbers(numbers.into()) }
}

/// What cannot be a label becomes text or a map, which the collector refuses by name.
pub fn value(object: &Bound<PyAny>) -> Value {
    nested_value(object, DEEPEST)
}

fn nested_value(object: &Bound<PyAny>, depth: usize) -> Value {
    if object.is_none() {
        Value::Missing
    } else if object.is_instance_of::<PyFloat>() || object.is_instance_of::<PyInt>() {
        Value::Number(object.extract().unwrap_or(f32::INFINITY))
    } else if let Ok(text) = object.cast::<PyString>() {
        Value::Text(text.to_string_lossy().into())
    } else {
        let compound = depth.checked_sub(1).and_then(|depth| compound_value(object, depth).ok());
        compound.unwrap_or_else(|| Value::Text(object.to_string()))
    }
}

/// An array, a list, a dict, or a scalar of NumPy's or of another library's.
fn compound_value(object: &Bound<PyAny>, depth: usize) -> PyResult<Value> {
    if let Ok(array) = object.cast::<PyUntypedArray>() {
        let is_numeric = b"biuf".contains(&array.dtype().kind());
        if is_numeric && !is_masked(array)? {
            return with_numbers(object, of_numbers);
        }
        // A masked element becomes `None`.
        return Ok(nested_value(&array.call_method0("tolist")?, depth));
    }
    if let Ok(entries) = object.cast::<PyDict>() {
        return Ok(Value::Map(
            entries.iter().map(|(key, entry)| (key.to_string(), nested_value(&entry, depth))).collect(),
        ));
    }
    if object.is_instance_of::<PyBytes>() {
        return Ok(Value::Text(object.to_string()));
    }
    if !is_list(object) {
        return with_numbers(object, of_numbers);
    }
    let mut elements = Vec::with_capacity(object.len()?);
    for part in object.try_iter()? {
        match nested_value(&part?, depth) {
            Value::List(inner) => elements.extend(inner),
            Value::Numbers(inner) => elements.extend(inner.into_iter().map(Value::Number)),
            single => elements.push(single),
        }
    }
    Ok(match elements.iter().map(Value::number).collect::<Option<Vec<f32>>>() {
        Some(numbers) => of_numbers(&numbers),
        None if elements.len() == 1 => elements.remove(0),
        None => Value::List(elements),
    })
}

fn is_masked(array: &Bound<PyUntypedArray>) -> PyResult<bool> {
    Ok(!array.is_exact_instance_of::<PyUntypedArray>() && array.hasattr(intern!(array.py(), "mask"))?)
}

/// The axes of a label. One whose parts differ in shape has a single axis.
pub fn shape(object: &Bound<PyAny>) -> Vec<usize> {
    let count = match value(object).flattened() {
        Value::Numbers(numbers) => numbers.len(),
        Value::List(elements) => elements.len(),
        _ => return Vec::new(),
    };
    let axes = object
        .py()
        .import("numpy")
        .and_then(|numpy| numpy.call_method1("shape", (object,))?.extract::<Vec<usize>>());
    axes.ok().filter(|axes| axes.iter().product::<usize>() == count).unwrap_or(vec![count])
}

pub fn is_list(object: &Bound<PyAny>) -> bool {
    object.is_instance_of::<PyList>() || object.is_instance_of::<PyTuple>()
}
