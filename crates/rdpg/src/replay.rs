//! The latest frames of each environment, with their labels, and sequences drawn from them.

use auxrl_aux::{HeadSpecs, LabelBatch, SequenceBatch};
use auxrl_core::seeds::Stream;
use auxrl_core::{EnvSpec, ObservationSpace, Observations};
use auxrl_nn::Matrix;
use auxrl_train::{Batch, TrainError};
use rand::RngExt;
use serde::{Deserialize, Serialize};

use crate::RdpgConfig;
use crate::exploration::Rollout;

/// A frame's role, whether it starts an episode, and its reward.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Mark(Role, bool, f32);

/// What became of a frame.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
enum Role {
    /// The frame's action led to the frame after it.
    Step,
    /// The frame's action ended the task.
    End,
    /// It was not acted on.
    #[serde(alias = "Sight")]
    Observed,
}

/// One environment's frames, in a ring.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Track {
    marks: Vec<Mark>,
    /// Each frame's action, its heads' labels, its observation's numbers, and its inputs' labels.
    numbers: Vec<f32>,
    symbols: Vec<u8>,
    /// All the frames that it has been given.
    count: usize,
}

pub struct Replay {
    pub tracks: Vec<Track>,
    /// The frames that a track holds.
    capacity: usize,
    space: ObservationSpace,
    actions: usize,
    specs: HeadSpecs,
    /// The numbers in the labels that are inputs.
    inputs: usize,
    /// The size of the actor's hidden state, which is zeros before each sampled sequence.
    hidden_size: usize,
}

/// What RDPG keeps of a replayed frame.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Frame {
    /// The frame's action ended the task. Otherwise, if it is learnt from, the next frame is the one that the action led to.
    pub is_terminal: bool,
}

/// With this many numbers of labels.
pub fn bytes_per_frame(spec: &EnvSpec, labels: usize) -> usize {
    size_of::<Mark>()
        + size_of::<f32>() * (spec.actions + labels)
        + Observations::bytes_per_row(spec.observation)
}

impl Replay {
    pub fn new(
        spec: &EnvSpec,
        heads: &HeadSpecs,
        inputs: usize,
        hidden_size: usize,
        config: &RdpgConfig,
    ) -> Self {
        let tracks = vec![Track::default(); config.envs];
        let capacity = config.replay_depth;
        Self {
            tracks,
            capacity,
            space: spec.observation,
            actions: spec.actions,
            specs: heads.clone(),
            inputs,
            hidden_size,
        }
    }

    pub fn restore(&mut self, tracks: Vec<Track>) -> Result<(), TrainError> {
        let (numbers, symbols) = Observations::widths(self.space);
        let numbers = numbers + self.actions + self.specs.values() + self.inputs;
        let fits = |track: &Track| {
            let held = track.count.min(self.capacity);
            [track.marks.len(), track.numbers.len(), track.symbols.len()]
                == [held, held * numbers, held * symbols]
        };
        if tracks.len() != self.tracks.len() || !tracks.iter().all(fits) {
            return Err(TrainError::State("its replay is of another size".into()));
        }
        self.tracks = tracks;
        Ok(())
    }

    pub fn add(&mut self, rollout: &Rollout) {
        let labels = rollout.labels.flatten();
        let width = self.specs.values();
        let mut truncations = rollout.truncations.iter().peekable();
        for (row, outcome) in rollout.outcomes.iter().enumerate() {
            let labels = &labels[row * width..][..width];
            let mut push = |mark: Mark, observations: &Observations, place: usize| {
                let (numbers, symbols) = observations.row(place);
                self.tracks[row / rollout.steps].push(
                    self.capacity,
                    mark,
                    [rollout.action(row), labels, numbers, observations.labels(place)],
                    symbols,
                );
            };
            let role = match outcome {
                _ if outcome.is_autoreset => Role::Observed,
                _ if outcome.ends_episode && !outcome.is_truncated => Role::End,
                _ => Role::Step,
            };
            push(Mark(role, rollout.last_actions[row].is_none(), outcome.reward), &rollout.observations, row);
            if let Some((_, last_observation)) = truncations.next_if(|(own, _)| *own == row) {
                push(Mark(Role::Observed, false, 0.0), last_observation, 0);
            }
        }
    }

    /// `count` sequences, each from anywhere in any environment's frames.
    pub fn sample(&self, count: usize, config: &RdpgConfig, stream: &mut Stream) -> Batch<Frame> {
        let steps = config.steps;
        let width = self.specs.values();
        let mut observations = Observations::zeros(self.space, count * steps).with_labels(self.inputs);
        let mut last_actions = Vec::new();
        let mut actions = Vec::new();
        let mut rewards = Vec::new();
        let mut are_learnt = Vec::new();
        let mut labels = Vec::new();
        let mut frames = Vec::new();
        for _ in 0..count {
            let track = &self.tracks[stream.random_range(0..self.tracks.len())];
            let first = track.count - steps - stream.random_range(0..=track.marks.len() - steps);
            let mut has_start = false;
            for step in 0..steps {
                let (Mark(role, starts, reward), numbers, symbols) = track.frame(first + step);
                // An episode that a resume broke off has no next frame either.
                let has_next = step + 1 < steps && !track.frame(first + step + 1).0.1;
                has_start |= starts;
                let is_learnt = (has_start || step >= config.settings.burn_in)
                    && (role == Role::End || role == Role::Step && has_next);
                let (action, rest) = numbers.split_at(self.actions);
                let (rest, inputs) = rest.split_at(rest.len() - self.inputs);
                observations.labels_mut(frames.len()).copy_from_slice(inputs);
                let (own_numbers, own_symbols) = observations.row_mut(frames.len());
                own_numbers.copy_from_slice(&rest[width..]);
                own_symbols.copy_from_slice(symbols);
                actions.extend_from_slice(action);
                labels.extend(rest[..width].iter().map(|&label| if is_learnt { label } else { f32::NAN }));
                last_actions.push((!starts).then_some(0));
                rewards.push(reward);
                are_learnt.push(is_learnt);
                frames.push(Frame { is_terminal: role == Role::End });
            }
        }
        let sequences = SequenceBatch {
            steps,
            observations,
            last_actions,
            repeats: Vec::new(),
            hidden_state: Matrix::zeros(count, self.hidden_size),
            actions,
            rewards,
            learnt_in_minibatch: are_learnt.iter().filter(|&&is_learnt| is_learnt).count(),
            is_learnt: are_learnt,
            labels: LabelBatch::from_flat(&self.specs, count * steps, &labels),
        };
        Batch { sequences, frames }
    }
}

impl Track {
    fn push(&mut self, capacity: usize, mark: Mark, numbers: [&[f32]; 4], symbols: &[u8]) {
        /// Room is taken once, and the system gives it only as it is filled.
        fn put<T: Copy>(ring: &mut Vec<T>, slot: usize, capacity: usize, parts: &[&[T]]) {
            let values = parts.iter().copied().flatten();
            let width = parts.iter().map(|part| part.len()).sum::<usize>();
            ring.reserve_exact(capacity * width - ring.len());
            match ring.get_mut(slot * width..(slot + 1) * width) {
                Some(old) => old.iter_mut().zip(values).for_each(|(old, &new)| *old = new),
                None => ring.extend(values),
            }
        }
        let slot = self.count % capacity;
        put(&mut self.marks, slot, capacity, &[&[mark]]);
        put(&mut self.numbers, slot, capacity, &numbers);
        put(&mut self.symbols, slot, capacity, &[symbols]);
        self.count += 1;
    }

    /// The `index`th that it was given.
    fn frame(&self, index: usize) -> (Mark, &[f32], &[u8]) {
        let slot = index % self.marks.len();
        let held = self.marks.len();
        let numbers = self.numbers.len() / held;
        let symbols = self.symbols.len() / held;
        (
            self.marks[slot],
            &self.numbers[slot * numbers..][..numbers],
            &self.symbols[slot * symbols..][..symbols],
        )
    }
}

#[test]
fn sequences_are_of_the_latest_frames_with_their_own_labels_and_successors() {
    use auxrl_core::Observation;
    use auxrl_train::Outcome;

    // Frame n shows n, and has the action, the reward and the label n. Episodes last 7 frames, and every other is cut.
    let mut config = RdpgConfig { replay_depth: 23, ..crate::pytorch_test::CONFIG };
    config.settings.burn_in = 2;
    let spec = EnvSpec::new(ObservationSpace::Vector(1), 1);
    let heads = "n:continuous".parse().unwrap();
    let mut replay = Replay::new(&spec, &heads, 0, 0, &config);
    for frames in (0..60).step_by(5).map(|first| first..first + 5) {
        let numbers: Vec<f32> = frames.clone().map(|frame| frame as f32).collect();
        let observations = |numbers: &[f32]| {
            let mut rows = Observations::zeros(spec.observation, numbers.len());
            (0..numbers.len())
                .for_each(|row| rows.set(row, Observation::Vector(vec![numbers[row]])).unwrap());
            rows
        };
        let outcome = |n: usize| Outcome {
            reward: n as f32,
            ends_episode: n % 7 == 6,
            is_truncated: n % 14 == 6,
            is_autoreset: false,
        };
        let sequences = SequenceBatch {
            steps: 5,
            observations: observations(&numbers),
            last_actions: frames.clone().map(|frame| (frame % 7 > 0).then_some(0)).collect(),
            repeats: Vec::new(),
            hidden_state: Matrix::zeros(1, 0),
            actions: numbers.clone(),
            rewards: numbers.clone(),
            is_learnt: vec![true; 5],
            labels: LabelBatch::from_flat(&heads, 5, &numbers),
            learnt_in_minibatch: 5,
        };
        let truncated = frames.clone().enumerate().filter(|(_, frame)| frame % 14 == 6);
        replay.add(&Rollout {
            batch: Batch { sequences, frames: vec![(); 5] },
            outcomes: frames.map(outcome).collect(),
            truncations: truncated.map(|(row, frame)| (row, observations(&[frame as f32 + 0.5]))).collect(),
            ends: Vec::new(),
            episodes: Vec::new(),
        });
    }
    assert_eq!(replay.tracks[0].numbers.capacity(), 23 * 3);
    let batch = replay.sample(400, &config, &mut auxrl_core::seeds::stream(0, "test", &[]));
    let seen = batch.observations.numbers();
    let labels = batch.labels.flatten();
    let mut learnt = Vec::new();
    for (row, &Frame { is_terminal: ends_task }) in batch.frames.iter().enumerate() {
        let n = seen[row];
        let has_start = batch.last_actions[row / 5 * 5..=row].contains(&None);
        assert_eq!(batch.last_actions[row].is_none(), n % 7.0 == 0.0);
        let is_due = n.fract() == 0.0 && (has_start || row % 5 >= 2) && (row % 5 < 4 || n % 14.0 == 13.0);
        assert_eq!((batch.is_learnt[row], labels[row].is_nan()), (is_due, !is_due));
        if !is_due {
            continue;
        }
        assert_eq!(
            ([batch.rewards[row], labels[row], batch.actions[row]], ends_task),
            ([n; 3], n % 14.0 == 13.0)
        );
        assert!(ends_task || seen[row + 1] == n + if n % 14.0 == 6.0 { 0.5 } else { 1.0 });
        learnt.push(n as usize);
    }
    // It holds frames 38 to 59 and one last observation. The first two are burn-in, and the last has no successor yet.
    assert_eq!(std::collections::BTreeSet::from_iter(learnt), (40..59).collect());
}
