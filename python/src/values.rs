//! Reads numbers and labels, in whatever form Python programs give them.

use std::collections::BTreeSet;

use auxrl::Value;
use numpy::{
    AllowTypeChange, Element, PyArrayDescrMethods, PyArrayLikeDyn, PyUntypedArray, PyUntypedArrayMethods,
};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyFloat, PyInt, PyList, PyMapping, PyString, PyTuple};

use crate::errors::refuse;

/// The most keys that an error lists.
const MAX_KEYS: usize = 200;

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

fn of_numbers(numbers: &[f32]) -> Value {
    if let [number] = numbers { Value::Number(*number) } else { Value::Numbers(numbers.into()) }
}

/// What cannot be a label becomes text or a map, which the collector refuses by name.
pub fn value(object: &Bound<PyAny>) -> Value {
    if object.is_none() {
        Value::Missing
    } else if object.is_instance_of::<PyFloat>() || object.is_instance_of::<PyInt>() {
        Value::Number(object.extract().unwrap_or(f32::INFINITY))
    } else if object.is_instance_of::<PyDict>() {
        Value::Map(Default::default())
    } else if object.is_instance_of::<PyString>() || object.is_instance_of::<PyBytes>() {
        Value::Text(object.to_string())
    } else {
        with_numbers(object, of_numbers).unwrap_or_else(|_| Value::Text(object.to_string()))
    }
}

pub fn entry<'py>(
    info: &Bound<'py, PyAny>,
    key: impl IntoPyObject<'py> + Copy,
) -> PyResult<Option<Bound<'py, PyAny>>> {
    if let Ok(dict) = info.cast::<PyDict>() {
        return dict.get_item(key);
    }
    let info = info.cast::<PyMapping>().map_err(|_| refuse(format!("`info` is {info:?}, not a dict")))?;
    info.contains(key)?.then(|| info.get_item(key)).transpose()
}

fn is_list(infos: &Bound<PyAny>) -> bool {
    infos.is_instance_of::<PyList>() || infos.is_instance_of::<PyTuple>()
}

/// `final_obs` or `final_info`, in the form of the `infos` that hold it. In a list, the environments whose episodes go on
/// get an empty dict.
pub fn final_entries<'py>(infos: &Bound<'py, PyAny>, key: &str) -> PyResult<Option<Bound<'py, PyAny>>> {
    if !is_list(infos) {
        return entry(infos, key);
    }
    let each: Vec<_> = infos.try_iter()?.map(|info| entry(&info?, key)).collect::<PyResult<_>>()?;
    let has_any = each.iter().any(Option::is_some);
    let filled = each
        .into_iter()
        .map(|own| own.filter(|own| !own.is_none()).unwrap_or(PyDict::new(infos.py()).into_any()));
    has_any.then(|| Ok(PyList::new(infos.py(), filled)?.into_any())).transpose()
}

/// Which environments have a `final_info`.
pub fn have_ended(infos: &Bound<PyAny>, count: usize) -> PyResult<Vec<bool>> {
    if is_list(infos) {
        let each = infos
            .try_iter()?
            .map(|info| Ok(entry(&info?, "final_info")?.is_some_and(|last| !last.is_none())));
        return sized(each.collect::<PyResult<_>>()?, count, "the list of `info`s");
    }
    mask(&infos.get_item("_final_info")?, count, "`_final_info`")
}

/// One key of a vector environment's `info`, with its mask applied, or of a list of each environment's `info`.
pub fn column(infos: &Bound<PyAny>, key: &str, count: usize) -> PyResult<Vec<Option<Value>>> {
    if is_list(infos) {
        let values = infos.try_iter()?.map(|info| Ok(entry(&info?, key)?.as_ref().map(value)));
        return sized(values.collect::<PyResult<_>>()?, count, "the list of `info`s");
    }
    let Some(values) = entry(infos, key)? else { return Ok(vec![None; count]) };
    let numeric =
        values.cast::<PyUntypedArray>().ok().filter(|array| b"biuf".contains(&array.dtype().kind()));
    let values = match numeric.map(|array| array.shape()) {
        Some(&[rows, ..]) if rows > 0 => with_numbers(&values, |all: &[f32]| {
            all.chunks((all.len() / rows).max(1)).map(of_numbers).collect()
        })?,
        _ if values.is_instance_of::<PyDict>() => vec![value(&values); count],
        _ => match values.try_iter() {
            Ok(each) => each.map(|item| Ok(value(&item?))).collect::<PyResult<_>>()?,
            Err(_) => vec![value(&values)],
        },
    };
    let mask_key = format!("_{key}");
    let mut values = sized(values, count, &format!("`{key}` in `info`"))?;
    if let Some(present) = entry(infos, mask_key.as_str())? {
        let present = mask(&present, count, &format!("`{mask_key}` in `info`"))?;
        values
            .iter_mut()
            .zip(present)
            .filter(|(_, present)| !present)
            .for_each(|(value, _)| *value = Value::Missing);
    }
    Ok(values.into_iter().map(Some).collect())
}

/// Adds the keys of an `info`, or of a list of them, other than masks.
pub fn add_keys(infos: &Bound<PyAny>, keys: &mut BTreeSet<String>) -> PyResult<()> {
    if is_list(infos) {
        return infos.try_iter()?.try_for_each(|info| add_keys(&info?, keys));
    }
    for key in infos.try_iter()? {
        let key = key?.to_string();
        let is_mask = key.strip_prefix('_').map_or(Ok(false), |masked| infos.contains(masked))?;
        keys.extend((!is_mask && keys.len() < MAX_KEYS).then_some(key));
    }
    Ok(())
}
