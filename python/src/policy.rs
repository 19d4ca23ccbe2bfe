//! A trained policy, to act on observations.

use std::path::{Path, PathBuf};

use anyhow::Result;
use auxrl::agent::Player;
use auxrl::envs::ControlTask;
use auxrl::nn::{Matrix, Softmax};
use auxrl::source::read_spaces;
use auxrl::{Config, Experiment, Kind};
use numpy::PyArrayMethods;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::errors::{refuse, to_python};
use crate::spaces::{Encoded, Encoder, Spaces};
use crate::values::mask;

/// A run's policy and heads, with the memory of the episodes that it is playing.
#[pyclass(module = "auxrl")]
pub struct Policy {
    player: Player,
    spaces: Spaces,
    encoder: Encoder,
}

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

    /// Makes the next observation the first of an episode.
    fn reset(&mut self) {
        self.player.reset();
    }

    /// Gives the greedy action, and each head's prediction: probabilities, or the label's own units.
    fn act<'py>(&mut self, observation: &Bound<'py, PyAny>) -> PyResult<Acted<'py>> {
        let py = observation.py();
        let mut encoded = Encoded::default();
        self.encoder.read(observation, false, &mut [&mut encoded], &mut None)?;
        let (actions, predictions) = self.decide(py, &[encoded])?;
        for (head, rows) in predictions.copy()? {
            predictions.set_item(head, rows.get_item(0)?)?;
        }
        Ok((self.spaces.action.each(py, &actions)?.remove(0), predictions))
    }

    /// `act` for a vector environment's observations. `starts` says which of them are the first of an episode.
    fn act_batch<'py>(
        &mut self,
        observations: &Bound<'py, PyAny>,
        starts: &Bound<'py, PyAny>,
    ) -> PyResult<Acted<'py>> {
        let py = starts.py();
        let starts = mask(starts, starts.len()?.max(1), "`starts`")?;
        let mut each = vec![Encoded::default(); starts.len()];
        self.encoder.read(observations, true, &mut each.iter_mut().collect::<Vec<_>>(), &mut None)?;
        (0..starts.len()).filter(|&env| starts[env]).for_each(|env| self.player.reset_one(env));
        let (actions, predictions) = self.decide(py, &each)?;
        Ok((self.spaces.action.array(py, &actions)?, predictions))
    }
}

impl Policy {
    fn decide<'py>(&mut self, py: Python<'py>, each: &[Encoded]) -> PyResult<(Vec<f32>, Bound<'py, PyDict>)> {
        let space = self.spaces.observation.space();
        let player = &mut self.player;
        let observations: Vec<_> = each.iter().map(|encoded| encoded.observation(&space)).collect();
        let (actions, outputs) = py.detach(|| player.act_in_each(&observations)).map_err(refuse)?;
        let outputs = outputs.transposed();
        let rows = each.len();
        let specs = player.agent.aux.specs();
        let predictions = PyDict::new(py);
        for (head, columns) in specs.with_columns() {
            let own = &outputs.values()[columns.start * rows..columns.end * rows];
            let values = match head.kind {
                Kind::Binary => Softmax::of_binary(own).probabilities()[rows..].into(),
                Kind::Multiclass(_) => Softmax::of(own, rows).probabilities().into(),
                _ => own.into(),
            };
            let by_row = Matrix::new(values, columns.len(), rows).transposed();
            let shape = if columns.len() == 1 { vec![rows] } else { vec![rows, columns.len()] };
            predictions.set_item(
                specs.key(head),
                numpy::PyArray1::from_slice(py, by_row.values()).reshape(shape)?,
            )?;
        }
        Ok((actions, predictions))
    }
}
