//! The labels that networks are given as inputs: an oracle's, and a privileged critic's.

use std::cell::Cell;

use auxrl_aux::{CollectError, HeadSpec, HeadSpecs, Timing};
use auxrl_core::{LabelSpec, Value};

use crate::TrainError;

#[derive(Clone, Debug, Default)]
pub struct LabelInputs {
    /// The policy's inputs, which the critic gets too.
    pub oracle: HeadSpecs,
    /// The critic's alone.
    pub privileged: HeadSpecs,
}

impl LabelInputs {
    /// Refuses marks that mean nothing for an input.
    pub fn new(oracle: HeadSpecs, privileged: HeadSpecs) -> Result<Self, TrainError> {
        for (setting, specs) in [("oracle", &oracle), ("privileged_critic", &privileged)] {
            for label in specs.iter() {
                let problem = match label.timing {
                    Timing::Outcome => "is known only once the action is taken",
                    Timing::Next => "is an input, so it cannot have `@next`",
                    _ if label.detached => "is an input, so it cannot have `@detached`",
                    _ if label.weight != auxrl_aux::Weight::AUTO => "is an input, so it has no weight",
                    _ if label.shuffled && setting == "oracle" => {
                        "cannot be `@shuffled`, as validation plays each episode on its own"
                    }
                    _ => continue,
                };
                return Err(TrainError::Settings(format!("{setting}: the label `{}` {problem}", label.name)));
            }
        }
        Ok(Self { oracle, privileged })
    }

    /// In the order in which their values lie in an observation's labels.
    pub fn iter(&self) -> impl Iterator<Item = &HeadSpec> {
        self.oracle.iter().chain(self.privileged.iter())
    }

    pub fn values(&self) -> usize {
        self.oracle.values() + self.privileged.values()
    }

    pub fn of_policy(&self) -> Vec<LabelSpec> {
        self.oracle.iter().map(HeadSpec::label).collect()
    }

    pub fn of_critic(&self) -> Vec<LabelSpec> {
        self.iter().map(HeadSpec::label).collect()
    }

    /// Only those that acting needs.
    pub fn for_acting(&self) -> Self {
        Self { oracle: self.oracle.clone(), privileged: HeadSpecs::default() }
    }
}

/// Reads inputs, and notes which of their keys have come.
#[derive(Default)]
pub struct InputReader {
    pub inputs: LabelInputs,
    arrived: Vec<Cell<bool>>,
}

impl InputReader {
    pub fn new(inputs: LabelInputs) -> Self {
        Self { arrived: inputs.iter().map(|label| Cell::new(label.rare)).collect(), inputs }
    }

    /// Writes the `value` of each label, with NaN for what is missing. An error says what is wrong with one.
    pub fn read(
        &self,
        value: impl Fn(&HeadSpec) -> Option<Value>,
        mut into: &mut [f32],
    ) -> Result<(), String> {
        for (label, arrived) in self.inputs.iter().zip(&self.arrived) {
            let own = into.split_off_mut(..label.values()).expect("there is room for every label");
            let value = value(label);
            arrived.set(arrived.get() || value.is_some());
            own.fill(f32::NAN);
            let stored = value.map_or(Value::Missing, Value::flattened).store(label.kind, &label.layout, own);
            stored.map_err(|problem| format!("the label `{}` {problem}", label.name))?;
        }
        Ok(())
    }

    /// Takes a key that has never come for a misspelling. `seen` gives the keys that have.
    pub fn check_arrived(&self, seen: impl FnOnce() -> Vec<String>) -> Result<(), CollectError> {
        match self.inputs.iter().zip(&self.arrived).find(|(_, arrived)| !arrived.get()) {
            Some((label, _)) => Err(CollectError::NeverArrived { head: label.name.clone(), seen: seen() }),
            None => Ok(()),
        }
    }
}
