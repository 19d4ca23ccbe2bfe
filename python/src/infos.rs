//! Finds labels in an `info`: that of one environment, that of a vector environment, or a list of them.

use std::collections::BTreeSet;

use auxrl::Value;
use numpy::{PyArrayDescrMethods, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList, PyMapping, PyString};

use crate::errors::refuse;
use crate::values::{is_list, mask, of_numbers, sized, value, with_numbers};

/// The most keys that an error lists, and the most dots in one.
const MAX_KEYS: usize = 200;
const MAX_DOTS: usize = 3;

/// A label's name. `a.b` is the key `b` of the dict under `a`, or its place `b` if that is a tuple, unless there is a key `a.b`.
pub struct Key {
    whole: Py<PyString>,
    /// The whole name as a place in a tuple.
    index: Option<usize>,
    /// What comes before the first dot, and after it.
    split: Option<Box<[Key; 2]>>,
}

/// Where a key led.
struct Found<'py> {
    /// What holds the entry, and its key there.
    holder: Bound<'py, PyAny>,
    key: Bound<'py, PyString>,
    entry: Bound<'py, PyAny>,
}

impl Key {
    pub fn new(py: Python, name: &str) -> Self {
        let split =
            name.split_once('.').map(|(first, rest)| Box::new([first, rest].map(|part| Self::new(py, part))));
        Self { whole: PyString::intern(py, name).unbind(), index: name.parse().ok(), split }
    }

    /// In the `info` of one environment.
    pub fn get<'py>(&self, info: &Bound<'py, PyAny>) -> PyResult<Option<Bound<'py, PyAny>>> {
        check_mapping(info)?;
        Ok(self.find(info)?.map(|found| found.entry))
    }

    fn find<'py>(&self, holder: &Bound<'py, PyAny>) -> PyResult<Option<Found<'py>>> {
        let key = self.whole.bind(holder.py());
        let own = if holder.is_none() {
            // All the parts of a missing dict are missing.
            Some(holder.clone())
        } else if is_list(holder) || holder.is_instance_of::<PyUntypedArray>() {
            self.index.and_then(|index| holder.get_item(index).ok())
        } else if holder.is_instance_of::<PyMapping>() {
            let named = entry(holder, key)?;
            self.index.filter(|_| named.is_none()).map_or(Ok(named), |index| entry(holder, index))?
        } else {
            None
        };
        if let Some(entry) = own {
            return Ok(Some(Found { holder: holder.clone(), key: key.clone(), entry }));
        }
        let Some([first, rest]) = self.split.as_deref() else { return Ok(None) };
        first.find(holder)?.map_or(Ok(None), |inner| rest.find(&inner.entry))
    }

    /// For each of `count` environments, from a vector environment's `info` with its mask applied, or from a list of `info`s.
    pub fn column(&self, infos: &Bound<PyAny>, count: usize) -> PyResult<Vec<Option<Value>>> {
        if is_list(infos) {
            let values = infos.try_iter()?.map(|info| Ok(self.get(&info?)?.as_ref().map(value)));
            return sized(values.collect::<PyResult<_>>()?, count, "the list of `info`s");
        }
        check_mapping(infos)?;
        let Some(Found { holder, key, entry: values }) = self.find_batched(infos)? else {
            return self.column_of_objects(infos, count);
        };
        let name = self.whole.bind(infos.py());
        let numeric = values
            .cast_exact::<PyUntypedArray>()
            .ok()
            .filter(|array| b"biuf".contains(&array.dtype().kind()));
        let values = match numeric.map(|array| array.shape()) {
            Some(&[rows, ..]) if rows > 0 => with_numbers(&values, |all: &[f32]| {
                all.chunks((all.len() / rows).max(1)).map(of_numbers).collect()
            })?,
            _ if values.is_instance_of::<PyDict>() => vec![Value::Map(Default::default()); count],
            _ => match values.try_iter() {
                Ok(each) => each.map(|item| Ok(value(&item?))).collect::<PyResult<_>>()?,
                Err(_) => vec![value(&values)],
            },
        };
        let mask_key = format!("_{key}");
        let mut values = sized(values, count, &format!("`{name}` in `info`"))?;
        if let Some(present) = entry(&holder, mask_key.as_str())? {
            let present = mask(&present, count, &format!("`{mask_key}` in `info`"))?;
            values
                .iter_mut()
                .zip(present)
                .filter(|(_, present)| !present)
                .for_each(|(value, _)| *value = Value::Missing);
        }
        Ok(values.into_iter().map(Some).collect())
    }

    /// The first label that is there, in any form of `info` that [`Key::column`] takes.
    pub fn first_in<'py>(&self, infos: &Bound<'py, PyAny>) -> PyResult<Option<Bound<'py, PyAny>>> {
        let each: Vec<_> = match self.find_batched(infos)? {
            Some(found) => found.entry.try_iter().into_iter().flatten().collect::<PyResult<_>>()?,
            None if is_list(infos) => infos
                .try_iter()?
                .filter_map(|info| info.and_then(|info| self.get(&info)).transpose())
                .collect::<PyResult<_>>()?,
            None => self.within_objects(infos)?.into_iter().flatten().collect(),
        };
        Ok(each.into_iter().find(|label| !label.is_none()))
    }

    /// Gymnasium batches the entries of a dict one by one, so only dicts lead to an entry whose first axis is the environment.
    fn find_batched<'py>(&self, infos: &Bound<'py, PyAny>) -> PyResult<Option<Found<'py>>> {
        if !infos.is_instance_of::<PyMapping>() {
            return Ok(None);
        }
        let key = self.whole.bind(infos.py());
        if let Some(entry) = entry(infos, key)? {
            return Ok(Some(Found { holder: infos.clone(), key: key.clone(), entry }));
        }
        let Some([first, rest]) = self.split.as_deref() else { return Ok(None) };
        first.find_batched(infos)?.map_or(Ok(None), |inner| rest.find_batched(&inner.entry))
    }

    /// For a key that goes on within each environment's own object, such as a tuple. Empty where there are none.
    fn within_objects<'py>(&self, infos: &Bound<'py, PyAny>) -> PyResult<Vec<Option<Bound<'py, PyAny>>>> {
        let Some([first, rest]) = self.split.as_deref() else { return Ok(Vec::new()) };
        match first.find_batched(infos)? {
            Some(inner) if inner.entry.is_instance_of::<PyMapping>() => rest.within_objects(&inner.entry),
            Some(inner) => {
                let present = entry(&inner.holder, format!("_{}", inner.key).as_str())?;
                let within = |(env, own): (usize, PyResult<Bound<'py, PyAny>>)| {
                    let is_present =
                        present.as_ref().map_or(Ok(true), |present| present.get_item(env)?.is_truthy())?;
                    Ok(rest.find(&own?)?.filter(|_| is_present).map(|found| found.entry))
                };
                inner.entry.try_iter().into_iter().flatten().enumerate().map(within).collect()
            }
            None => Ok(Vec::new()),
        }
    }

    fn column_of_objects(&self, infos: &Bound<PyAny>, count: usize) -> PyResult<Vec<Option<Value>>> {
        let values: Vec<_> = self.within_objects(infos)?.iter().map(|own| own.as_ref().map(value)).collect();
        if values.is_empty() {
            Ok(vec![None; count])
        } else {
            sized(values, count, &format!("`{}` in `info`", self.whole))
        }
    }
}

fn check_mapping(info: &Bound<PyAny>) -> PyResult<()> {
    if info.is_instance_of::<PyMapping>() {
        Ok(())
    } else {
        Err(refuse(format!("`info` is {info:?}, not a dict")))
    }
}

fn entry<'py>(
    info: &Bound<'py, PyAny>,
    key: impl IntoPyObject<'py> + Copy,
) -> PyResult<Option<Bound<'py, PyAny>>> {
    if let Ok(dict) = info.cast::<PyDict>() {
        return dict.get_item(key);
    }
    check_mapping(info)?;
    info.contains(key)?.then(|| info.get_item(key)).transpose()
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

/// Adds the keys of an `info`, or of a list of them, other than masks. Those of an inner dict follow a dot.
pub fn add_keys(infos: &Bound<PyAny>, keys: &mut BTreeSet<String>) -> PyResult<()> {
    if is_list(infos) {
        return infos.try_iter()?.try_for_each(|info| add_keys(&info?, keys));
    }
    add_keys_after("", infos, keys)
}

fn add_keys_after(prefix: &str, holder: &Bound<PyAny>, keys: &mut BTreeSet<String>) -> PyResult<()> {
    for key in holder.try_iter()?.take(2 * MAX_KEYS) {
        let key = key?;
        let name = key.to_string();
        let is_mask = name.strip_prefix('_').map_or(Ok(false), |masked| holder.contains(masked))?;
        if is_mask || keys.len() >= MAX_KEYS {
            continue;
        }
        keys.insert(format!("{prefix}{name}"));
        let inner = holder.get_item(key)?;
        if inner.is_instance_of::<PyDict>() && prefix.matches('.').count() < MAX_DOTS {
            add_keys_after(&format!("{prefix}{name}."), &inner, keys)?;
        }
    }
    Ok(())
}
