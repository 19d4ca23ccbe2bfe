//! Environments in the middle of their episodes, with what they return checked.

use auxrl_aux::{HeadSpec, LabelSource};
use auxrl_core::{ActionKind, Control, EnvSpec, Kind, Observations, Step, Value, VecEnv};
use auxrl_nn::{Repeats, Sequences};
use serde::{Deserialize, Serialize};

use crate::label_inputs::InputReader;
use crate::{Agent, LabelInputs, TrainError};

/// The label that holds the number of the action that an expert advises.
pub const EXPERT_LABEL: &str = "expert_action";

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct EpisodeResult {
    pub total_reward: f64,
    pub length: usize,
    pub success: bool,
}

/// What an agent keeps of an episode, beside its network's hidden state.
#[derive(Clone, Default)]
pub struct EpisodeState {
    /// Where actions are no single choice, it is 0 after the first step.
    pub last_action: Option<u32>,
    pub repeats: Repeats,
}

/// What a network is told of an action.
pub fn number_of(action: &[f32], kind: &ActionKind) -> u32 {
    if *kind == ActionKind::Choice { action[0] as u32 } else { 0 }
}

#[derive(Clone, Default)]
pub struct Episode {
    pub seed: u64,
    /// With the seed, these bring a fresh environment to the same state. Empty where nothing could. An action
    /// that is not one choice is kept as the bits of its numbers.
    pub actions: Vec<u32>,
    pub length: usize,
    /// It has ended, and the environment needs a step to begin the next.
    pub is_autoreset: bool,
    state: EpisodeState,
    total_reward: f64,
}

pub struct Episodes {
    pub envs: Box<dyn VecEnv>,
    pub spec: EnvSpec,
    pub control: Control,
    pub each: Vec<Episode>,
    steps: Vec<Step>,
    reader: InputReader,
}

impl Episodes {
    /// None has started yet.
    pub fn new(envs: Box<dyn VecEnv>, repeats: Repeats) -> Self {
        let episode = Episode { state: EpisodeState { last_action: None, repeats }, ..Episode::default() };
        let spec = envs.spec();
        let control = envs.control();
        let each = vec![episode; envs.count()];
        Self { envs, spec, control, each, steps: Vec::new(), reader: InputReader::default() }
    }

    /// For an agent that only acts, and so needs no labels but an oracle's.
    pub fn for_acting(envs: Box<dyn VecEnv>, agent: &Agent) -> Self {
        Self::new(envs, agent.repeats()).with_inputs(agent.inputs.for_acting())
    }

    /// Makes each observation come with these labels.
    pub fn with_inputs(self, inputs: LabelInputs) -> Self {
        Self { reader: InputReader::new(inputs), ..self }
    }

    /// Takes the key of an input that has never come for a misspelling.
    pub fn check_inputs(&self) -> Result<(), TrainError> {
        Ok(self.reader.check_arrived(|| self.envs.label_names())?)
    }

    /// Room for this many of its observations.
    pub fn blank_observations(&self, rows: usize) -> Observations {
        Observations::zeros(self.spec.observation, rows).with_labels(self.reader.inputs.values())
    }

    pub fn reset(&mut self, starts: &[(usize, u64)]) -> Result<(), TrainError> {
        self.envs.reset(starts).map_err(TrainError::Failed)?;
        starts.iter().for_each(|&(env, seed)| self.begin(env, seed));
        Ok(())
    }

    /// Moves on from episodes that have ended.
    pub fn advance(&mut self, starts: &[(usize, u64)]) -> Result<(), TrainError> {
        if !starts.is_empty() {
            self.envs.advance(starts).map_err(TrainError::Failed)?;
        }
        for &(env, seed) in starts {
            match self.control {
                Control::Lockstep { autoreset_step: true } if !self.each[env].is_autoreset => {
                    self.each[env].is_autoreset = true
                }
                _ => self.begin(env, seed),
            }
        }
        Ok(())
    }

    fn begin(&mut self, env: usize, seed: u64) {
        let episode = &mut self.each[env];
        episode.actions.clear();
        episode.state.repeats.advance(None, || self.envs.observe(env));
        episode.seed = seed;
        episode.length = 0;
        episode.total_reward = 0.0;
        episode.state.last_action = None;
        episode.is_autoreset = false;
    }

    /// An autoreset step counts as the end of an episode.
    pub fn step(&mut self, envs: &[usize], actions: &[f32]) -> Result<&[Step], TrainError> {
        self.steps.clear();
        self.envs.step(envs, actions, &mut self.steps).map_err(TrainError::Failed)?;
        let actions = actions.chunks(actions.len() / envs.len());
        for ((&env, step), action) in envs.iter().zip(&mut self.steps).zip(actions) {
            let episode = &mut self.each[env];
            let numbers = action;
            let action = number_of(action, &self.spec.action_kind);
            if episode.is_autoreset {
                *step = Step { terminated: true, ..Step::default() };
                continue;
            }
            if !step.reward.is_finite() {
                let problem = format!("the reward of step {} is {}", episode.length, step.reward);
                return Err(self.error(env, problem));
            }
            match (self.control, &self.spec.action_kind) {
                (Control::Replay, ActionKind::Choice) => episode.actions.push(action),
                (Control::Replay, _) => episode.actions.extend(numbers.iter().map(|number| number.to_bits())),
                _ => {}
            }
            episode.state.last_action = Some(action);
            episode.state.repeats.advance(Some(action), || self.envs.observe(env));
            episode.total_reward += f64::from(step.reward);
            episode.length += 1;
        }
        Ok(&self.steps)
    }

    /// Tells whether that ended the episode.
    pub fn choose(&mut self, env: usize, action: u32) -> Result<bool, TrainError> {
        Ok(self.step(&[env], &[action as f32])?[0].ends_episode())
    }

    /// Takes the [`Episode::actions`] of an episode that had not ended, which a policy with this many `outputs` chose.
    pub fn replay(&mut self, env: usize, actions: &[u32], outputs: usize) -> Result<(), TrainError> {
        let kind = self.spec.action_kind.clone();
        let number =
            |&kept: &u32| if kind == ActionKind::Choice { kept as f32 } else { f32::from_bits(kept) };
        let width = kind.width(self.spec.actions);
        let sizes = if let ActionKind::Choices(sizes) = &kind { sizes.clone() } else { vec![outputs] };
        let is_choice = |(&choice, &size): (&f32, &usize)| Kind::Multiclass(size).admits(choice);
        for action in actions.chunks(width) {
            let action: Vec<f32> = action.iter().map(number).collect();
            if action.len() < width
                || kind != ActionKind::Numbers && !action.iter().zip(&sizes).all(is_choice)
            {
                return Err(TrainError::State(format!("{action:?} is not an action of this environment")));
            }
            if self.step(&[env], &action)?[0].ends_episode() {
                return Err(
                    self.error(env, "the same actions now end it early, so it cannot be resumed".into())
                );
            }
        }
        Ok(())
    }

    pub fn observe_into(
        &self,
        env: usize,
        observations: &mut Observations,
        row: usize,
    ) -> Result<(), TrainError> {
        observations.set(row, self.envs.observe(env)).map_err(|problem| self.error(env, problem.to_string()))
    }

    pub fn observe(&self, envs: &[usize]) -> Result<ObservationBatch, TrainError> {
        let mut observations = self.blank_observations(envs.len());
        for (row, &env) in envs.iter().enumerate() {
            self.observe_into(env, &mut observations, row)?;
            // A shuffled label is that of the next environment, whose episode has nothing to do with this one's.
            let value = |label: &HeadSpec| {
                self.label((env + usize::from(label.shuffled)) % self.each.len(), &label.name)
            };
            self.reader
                .read(value, observations.labels_mut(row))
                .map_err(|problem| self.error(env, problem))?;
        }
        Ok(ObservationBatch::new(observations, envs.iter().map(|&env| &self.each[env].state)))
    }

    /// An idle environment has none.
    pub fn label(&self, env: usize, name: &str) -> Option<Value> {
        if self.each[env].is_autoreset { None } else { self.envs.label(env, name) }
    }

    /// The expert's, among this many actions.
    pub fn advice(&self, env: usize, actions: usize) -> Result<Option<u32>, TrainError> {
        match self.label(env, EXPERT_LABEL).unwrap_or(Value::Missing) {
            Value::Missing => Ok(None),
            Value::Number(action) if Kind::Multiclass(actions).admits(action) => Ok(Some(action as u32)),
            other => Err(self.error(
                env,
                format!("`{EXPERT_LABEL}` is {other:?}, which is none of the {actions} actions"),
            )),
        }
    }

    pub fn result(&self, env: usize) -> EpisodeResult {
        let Episode { total_reward, length, .. } = self.each[env];
        EpisodeResult { total_reward, length, success: self.envs.is_success(env, total_reward) }
    }

    pub fn error(&self, env: usize, problem: String) -> TrainError {
        match self.control {
            Control::Replay => TrainError::Env { seed: self.each[env].seed, problem },
            _ => TrainError::Unseeded { env, problem },
        }
    }
}

/// Asks the environments for a label only when a head wants it.
impl LabelSource for Episodes {
    fn environments(&self, _: &str) -> Option<usize> {
        Some(self.each.len())
    }

    fn get(&self, name: &str, env: usize) -> Option<Value> {
        self.label(env, name)
    }

    fn names(&self) -> Vec<String> {
        self.envs.label_names()
    }
}

/// The current observation of each of some episodes, as sequences of one step.
pub struct ObservationBatch {
    pub observations: Observations,
    pub last_actions: Vec<Option<u32>>,
    pub repeats: Vec<u8>,
}

impl ObservationBatch {
    pub fn new<'a>(observations: Observations, states: impl Iterator<Item = &'a EpisodeState>) -> Self {
        let mut last_actions = Vec::with_capacity(observations.rows());
        let mut repeats = Vec::new();
        for state in states {
            last_actions.push(state.last_action);
            repeats.extend_from_slice(state.repeats.counts());
        }
        Self { observations, last_actions, repeats }
    }

    pub fn sequences(&self) -> Sequences<'_> {
        Sequences {
            observations: &self.observations,
            last_actions: &self.last_actions,
            repeats: &self.repeats,
            steps: 1,
        }
    }
}
