//! `auxrl._native`: the bindings, and the bridge to Gymnasium's environments.

mod bridge;
mod collector;
mod errors;
mod infos;
mod layouts;
mod levels;
mod losses;
mod policy;
mod runs;
mod source;
mod spaces;
mod values;

use pyo3::pymodule;

#[pymodule]
mod _native {
    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::{
        bridge::serve,
        collector::{ExtraInfoCollector, LabelBatch},
        errors::Error,
        levels::{Levels, check_level, is_control_task},
        losses::Losses,
        policy::Policy,
        runs::{Stop, evaluate, main, stored_env, train},
    };

    #[pymodule_init]
    fn init(module: &Bound<PyModule>) -> PyResult<()> {
        auxrl::source::set_gym_loader(crate::source::load_gym);
        module.add("__version__", env!("CARGO_PKG_VERSION"))
    }
}
