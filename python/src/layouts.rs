//! Finds out labels' shapes from samples of `info`.

use auxrl::core::Layout;
use pyo3::prelude::*;

use crate::infos::Key;
use crate::values::shape;

/// The layout of each of these labels, from the first of the `infos` that has it. They are of one environment or, as batches,
/// of a vector environment. No more are taken than are needed.
pub fn layouts_in<'py>(
    py: Python<'py>,
    names: &[&str],
    infos: impl Iterator<Item = PyResult<Bound<'py, PyAny>>>,
    are_batches: bool,
) -> PyResult<Vec<Option<Layout>>> {
    let keys: Vec<Key> = names.iter().map(|name| Key::new(py, name)).collect();
    let mut layouts = vec![None; names.len()];
    for info in infos {
        let info = info?;
        for (key, layout) in keys.iter().zip(&mut layouts).filter(|(_, layout)| layout.is_none()) {
            let label = if are_batches { key.first_in(&info)? } else { key.get(&info)? };
            *layout = label.filter(|label| !label.is_none()).map(|label| Layout::of_shape(&shape(&label)));
        }
        if layouts.iter().all(Option::is_some) {
            break;
        }
    }
    Ok(layouts)
}
