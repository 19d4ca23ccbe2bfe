//! A trained policy, to act on observations.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use auxrl::agent::Player;
use auxrl::aux::HeadSpec;
use auxrl::envs::ControlTask;
use auxrl::nn::math::sigmoid;
use auxrl::nn::{Matrix, Softmax};
use auxrl::source::read_spaces;
use auxrl::{Config, Experiment, Kind, Value};
use numpy::PyArrayMethods;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::errors::{refuse, to_python};
use crate::infos::Key;
use crate::spaces::{Encoded, Encoder, Spaces};
use crate::values::{mask, value};

/// A run's policy and heads, with the memory of the episodes that it is playing.
#[pyclass(module = "auxrl")]
pub struct Policy {
    player: Player,
    spaces: Spaces,
    encoder: Encoder,
}

/// By name, the label of each environment.
type Labels = HashMap<String, Vec<Option<Value>>>;
type Acted<'py> = (Bound<'py, PyAny>, Bound<'py, PyDict>);

fn load(directory: &Path) -> Result<(Player, Spaces)> {
    let Some(json) = read_spaces(directory)? else {
        let env = Config::of_run(directory)?.env;
        let player = Experiment::level(&env)?.player(directory)?;
        let spaces =
            ControlTask::find(&env).map_or_else(|| Spaces::of_level(player.agent.actions()), Spaces::of_task);
        return Ok((player, spaces));
    };
    let spaces = Spaces::from_json(json)?;
    Ok((auxrl::load_player(directory, &spaces.spec())?, spaces))
}

#[pymethods]
impl Policy {
    #[new]
    fn new(py: Python, directory: PathBuf) -> PyResult<Self> {
        let (player, spaces) = py.detach(|| load(&directory)).map_err(to_python)?;
        Ok(Self { player, encoder: Encoder::new(py, &spaces.observation)?, spaces })
    }

    /// For each head whose classes have names, those names, in the order of its probabilities.
    #[getter]
    fn classes(&self) -> HashMap<String, Vec<String>> {
        let specs = self.player.agent.aux.specs();
        let named = specs.keys().iter().zip(specs.iter()).filter(|(_, head)| !head.layout.classes.is_empty());
        named.map(|(key, head)| (key.clone(), head.layout.classes.names())).collect()
    }

    /// Makes the next observation the first of an episode.
    fn reset(&mut self) {
        self.player.reset();
    }

    /// Gives the greedy action, and each head's prediction: probabilities, or the label's own units. Only an oracle reads `info`.
    #[pyo3(signature = (observation, info = None))]
    fn act<'py>(
        &mut self,
        observation: &Bound<'py, PyAny>,
        info: Option<&Bound<'py, PyAny>>,
    ) -> PyResult<Acted<'py>> {
        let py = observation.py();
        let mut encoded = Encoded::default();
        self.encoder.read(observation, false, &mut [&mut encoded], &mut None)?;
        let labels = self.labels(info, |key, info| Ok(vec![key.get(info)?.as_ref().map(value)]))?;
        let (actions, predictions) = self.decide(py, &[encoded], &labels)?;
        for (head, rows) in predictions.copy()? {
            predictions.set_item(head, rows.get_item(0)?)?;
        }
        Ok((self.spaces.action.each(py, &actions)?.remove(0), predictions))
    }

    /// `act` for a vector environment's observations. `starts` says which of them are the first of an episode.
    #[pyo3(signature = (observations, starts, info = None))]
    fn act_batch<'py>(
        &mut self,
        observations: &Bound<'py, PyAny>,
        starts: &Bound<'py, PyAny>,
        info: Option<&Bound<'py, PyAny>>,
    ) -> PyResult<Acted<'py>> {
        let py = starts.py();
        let starts = mask(starts, starts.len()?.max(1), "`starts`")?;
        let mut each = vec![Encoded::default(); starts.len()];
        self.encoder.read(observations, true, &mut each.iter_mut().collect::<Vec<_>>(), &mut None)?;
        (0..starts.len()).filter(|&env| starts[env]).for_each(|env| self.player.reset_one(env));
        let labels = self.labels(info, |key, infos| key.column(infos, starts.len()))?;
        let (actions, predictions) = self.decide(py, &each, &labels)?;
        Ok((self.spaces.action.array(py, &actions)?, predictions))
    }
}

impl Policy {
    /// An oracle's labels, as `read` finds them in any `info`.
    fn labels(
        &self,
        info: Option<&Bound<PyAny>>,
        read: impl Fn(&Key, &Bound<PyAny>) -> PyResult<Vec<Option<Value>>>,
    ) -> PyResult<Labels> {
        let Some(info) = info else { return Ok(Labels::new()) };
        let names = self.player.agent.acting_labels().into_iter();
        names.map(|name| Ok((name.into(), read(&Key::new(info.py(), name), info)?))).collect()
    }

    fn decide<'py>(
        &mut self,
        py: Python<'py>,
        each: &[Encoded],
        labels: &Labels,
    ) -> PyResult<(Vec<f32>, Bound<'py, PyDict>)> {
        let space = self.spaces.observation.space();
        let player = &mut self.player;
        let observations: Vec<_> = each.iter().map(|encoded| encoded.observation(&space)).collect();
        let label = |name: &str, env: usize| labels.get(name)?[env].clone();
        let (actions, outputs) =
            py.detach(|| player.act_in_each_with_labels(&observations, label)).map_err(refuse)?;
        let specs = player.agent.aux.specs();
        let predictions = PyDict::new(py);
        for (key, (head, columns)) in specs.keys().iter().zip(specs.with_columns()) {
            let own: Vec<f32> =
                (0..each.len()).flat_map(|row| &outputs.row(row)[columns.clone()]).copied().collect();
            let last_axis = Some(head.kind.outputs()).filter(|&size| size > 1 && head.kind != Kind::Angle);
            let shape: Vec<usize> =
                [each.len()].into_iter().chain(head.layout.shape.clone()).chain(last_axis).collect();
            predictions.set_item(key, numpy::PyArray1::from_vec(py, readable(head, own)).reshape(shape)?)?;
        }
        Ok((actions, predictions))
    }
}

/// A head's outputs as probabilities, or in its label's own units.
fn readable(head: &HeadSpec, outputs: Vec<f32>) -> Vec<f32> {
    match head.kind {
        Kind::Binary => outputs.into_iter().map(sigmoid).collect(),
        Kind::Multiclass(classes) => {
            let elements = outputs.len() / classes;
            let by_class = Matrix::new(outputs, elements, classes).transposed();
            let probabilities = Softmax::of(by_class.values(), elements).probabilities().into();
            Matrix::new(probabilities, classes, elements).transposed().values().into()
        }
        Kind::Angle => outputs.chunks(2).map(|pair| pair[1].atan2(pair[0])).collect(),
        Kind::Continuous01 | Kind::Continuous(_) => outputs,
    }
}
