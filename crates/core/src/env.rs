use serde::{Deserialize, Serialize};

use crate::{ActionKind, Kind, LabelSpec, Layout, Observation, ObservationSpace, Observations, Value};

/// An episodic environment.
///
/// An episode must end, and must depend only on its seed and its actions: a checkpoint stores just those,
/// and resuming replays them.
pub trait Env: Send {
    fn spec(&self) -> EnvSpec;

    /// Starts the episode that `seed` names.
    fn reset(&mut self, seed: u64);

    /// Takes an action below [`EnvSpec::actions`]. After an episode's last step, [`Env::observe`] and
    /// [`Env::label`] describe its final state until the next reset.
    fn step(&mut self, action: usize) -> Step;

    /// [`Env::step`] for an action of any [`ActionKind`]. An environment whose actions are not one choice implements this,
    /// and its [`Env::step`] is never called.
    fn act(&mut self, action: &[f32]) -> Step {
        self.step(action[0] as u32 as usize)
    }

    fn observe(&self) -> Observation<'_>;

    /// A declared label of the current observation or, for an outcome label, of the step just taken.
    fn label(&self, _name: &str) -> Value {
        Value::Missing
    }

    /// Names the labels that will be read from the next reset on, so that the bookkeeping for the others
    /// can be skipped.
    fn want_labels(&mut self, _names: &[&str]) {}

    /// Whether the episode that just ended with this return is a success.
    fn is_success(&self, episode_return: f64) -> bool {
        episode_return > 0.0
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Step {
    pub reward: f32,
    /// The task ended.
    pub terminated: bool,
    /// A time limit cut the episode.
    pub truncated: bool,
}

impl Step {
    pub fn ends_episode(&self) -> bool {
        self.terminated || self.truncated
    }
}

#[derive(Clone, Debug)]
pub struct EnvSpec {
    pub observation: ObservationSpace,
    pub actions: usize,
    pub action_kind: ActionKind,
    pub labels: Vec<LabelSpec>,
    /// True where no reward exists past the time limit, so that a cut episode is not bootstrapped.
    pub limit_ends_task: bool,
    /// The training budget of a run that names none.
    pub frames: u64,
}

impl EnvSpec {
    pub fn new(observation: ObservationSpace, actions: usize) -> Self {
        let action_kind = ActionKind::Choice;
        Self {
            observation,
            actions,
            action_kind,
            labels: Vec::new(),
            limit_ends_task: false,
            frames: 1_000_000,
        }
    }

    /// Says what is wrong with a declaration that nothing could be trained on.
    pub fn check(&self) -> Result<(), &'static str> {
        match self.observation {
            _ if self.actions == 0 => Err("declares no actions"),
            space if Observations::bytes_per_row(space) == 0 => Err("declares an observation of no numbers"),
            ObservationSpace::Symbolic(space)
                if [space.cells(), space.vocabulary, space.max_words].contains(&0) =>
            {
                Err("declares a view of no cells, or a mission with no room for a word")
            }
            ObservationSpace::Symbolic(space) if !(1..=256).contains(&space.codes()) => {
                Err("declares cells whose parts do not fit in one byte")
            }
            ObservationSpace::Symbolic(space)
                if space.backdrops[..space.codes()]
                    .iter()
                    .any(|&code| usize::from(code) >= space.codes()) =>
            {
                Err("declares a backdrop that is no cell")
            }
            ObservationSpace::Symbolic(space)
                if !space.openers.is_empty() && space.vocabulary + 2 * space.openers.len() > 256 =>
            {
                Err("declares more than 256 words, with each opener counted three times")
            }
            _ => Ok(()),
        }
    }

    /// Declares a label that describes the observation it arrives with.
    pub fn with_label(mut self, name: &str, kind: Kind) -> Self {
        self.labels.push(LabelSpec::new(name, kind));
        self
    }

    /// [`EnvSpec::with_label`] for an array of this shape, whose elements are each of this kind.
    pub fn with_array_label(mut self, name: &str, kind: Kind, shape: &[usize]) -> Self {
        self.labels.push(LabelSpec { layout: Layout::of_shape(shape), ..LabelSpec::new(name, kind) });
        self
    }

    /// Declares a label that is known only once the action is taken.
    pub fn with_outcome_label(mut self, name: &str, kind: Kind) -> Self {
        self.labels.push(LabelSpec { outcome: true, ..LabelSpec::new(name, kind) });
        self
    }
}
