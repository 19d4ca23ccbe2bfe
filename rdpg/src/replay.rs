//! The latest frames of each environment, with their labels, and sequences drawn from them.

use std::ops::Range;

use auxrl_agent::TrainError;
use auxrl_aux::{HeadSpecs, LabelBatch};
use auxrl_core::seeds::Stream;
use auxrl_core::{EnvSpec, ObservationSpace, Observations};
use auxrl_nn::{Matrix, Sequences};
use rand::RngExt;
use serde::{Deserialize, Serialize};

use crate::RdpgConfig;
use crate::actor::Rollout;

/// A frame's role, whether it starts an episode, and its reward.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Mark(Role, bool, f32);

/// What became of a frame.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
enum Role {
    /// Its action led to the frame after it.
    Step,
    /// Its action ended the task.
    End,
    /// It was not acted on.
    Sight,
}

/// One environment's frames, in a ring.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Track {
    marks: Vec<Mark>,
    /// Each frame's action, labels, and observation's numbers.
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
}

/// Sequences, each of which starts without memory.
pub struct Batch {
    pub steps: usize,
    pub observations: Observations,
    /// `None` where an episode starts.
    pub last_actions: Vec<Option<u32>>,
    pub actions: Matrix,
    /// For each frame that is learnt from.
    pub lessons: Vec<Option<Lesson>>,
    pub labels: LabelBatch,
    /// What the losses of the whole minibatch are means over: the frames that are learnt from, and each head's labels.
    pub totals: Vec<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Lesson {
    pub reward: f32,
    /// If not, the next frame is the one that the action led to.
    pub ends_task: bool,
}

pub fn bytes_per_frame(spec: &EnvSpec, heads: &HeadSpecs) -> usize {
    size_of::<Mark>()
        + size_of::<f32>() * (spec.actions + heads.values())
        + Observations::bytes_per_row(spec.observation)
}

impl Replay {
    pub fn new(spec: &EnvSpec, heads: &HeadSpecs, config: &RdpgConfig) -> Self {
        let (tracks, capacity) = (vec![Track::default(); config.envs], config.replay_depth);
        Self { tracks, capacity, space: spec.observation, actions: spec.actions, specs: heads.clone() }
    }

    pub fn restore(&mut self, tracks: Vec<Track>) -> Result<(), TrainError> {
        let (numbers, symbols) = Observations::widths(self.space);
        let numbers = numbers + self.actions + self.specs.values();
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
        let (labels, width) = (rollout.labels.flatten(), self.specs.values());
        let steps = rollout.outcomes.len() / self.tracks.len();
        for (row, outcome) in rollout.outcomes.iter().enumerate() {
            let (action, labels) =
                (&rollout.actions[row * self.actions..][..self.actions], &labels[row * width..][..width]);
            let mut push = |mark: Mark, observations: &Observations| {
                let (numbers, symbols) = observations.row(row);
                self.tracks[row / steps].push(self.capacity, mark, [action, labels, numbers], symbols);
            };
            let role = match outcome {
                _ if outcome.is_idle => Role::Sight,
                _ if outcome.ends_episode && !outcome.is_cut => Role::End,
                _ => Role::Step,
            };
            push(Mark(role, rollout.starts[row], outcome.reward), &rollout.observations);
            if outcome.is_cut {
                push(Mark(Role::Sight, false, 0.0), &rollout.last_observations);
            }
        }
    }

    /// `count` sequences, each from anywhere in any environment's frames.
    pub fn sample(&self, count: usize, config: &RdpgConfig, stream: &mut Stream) -> Batch {
        let (steps, rows, width) = (config.steps, count * config.steps, self.specs.values());
        let mut observations = Observations::zeros(self.space, rows);
        let (mut last_actions, mut actions, mut lessons, mut labels) =
            (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for _ in 0..count {
            let track = &self.tracks[stream.random_range(0..self.tracks.len())];
            let first = track.count - steps - stream.random_range(0..=track.marks.len() - steps);
            let mut has_start = false;
            for step in 0..steps {
                let (Mark(role, starts, reward), numbers, symbols) = track.frame(first + step);
                // An episode that a resume broke off has no next frame either.
                let has_next = step + 1 < steps && !track.frame(first + step + 1).0.1;
                has_start |= starts;
                let is_learnt = (has_start || step >= config.burn_in)
                    && (role == Role::End || role == Role::Step && has_next);
                let ((action, rest), own) =
                    (numbers.split_at(self.actions), observations.row_mut(lessons.len()));
                own.0.copy_from_slice(&rest[width..]);
                own.1.copy_from_slice(symbols);
                actions.extend_from_slice(action);
                labels.extend(rest[..width].iter().map(|&label| if is_learnt { label } else { f32::NAN }));
                last_actions.push((!starts).then_some(0));
                lessons.push(is_learnt.then_some(Lesson { reward, ends_task: role == Role::End }));
            }
        }
        let (actions, labels) =
            (Matrix::new(actions, rows, self.actions), LabelBatch::from_flat(&self.specs, rows, &labels));
        let totals = [lessons.iter().flatten().count()]
            .into_iter()
            .chain(labels.counts(&Vec::from_iter(0..rows)))
            .collect();
        Batch { steps, observations, last_actions, actions, lessons, labels, totals }
    }
}

impl Track {
    fn push(&mut self, capacity: usize, mark: Mark, numbers: [&[f32]; 3], symbols: &[u8]) {
        /// Room is taken once, and the system gives it only as it is filled.
        fn put<T: Copy>(ring: &mut Vec<T>, slot: usize, capacity: usize, parts: &[&[T]]) {
            let (values, width) =
                (parts.iter().copied().flatten(), parts.iter().map(|part| part.len()).sum::<usize>());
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
        let (slot, held) = (index % self.marks.len(), self.marks.len());
        let (numbers, symbols) = (self.numbers.len() / held, self.symbols.len() / held);
        (
            self.marks[slot],
            &self.numbers[slot * numbers..][..numbers],
            &self.symbols[slot * symbols..][..symbols],
        )
    }
}

impl Batch {
    pub fn sequences(&self) -> Sequences<'_> {
        Sequences {
            observations: &self.observations,
            last_actions: &self.last_actions,
            repeats: &[],
            steps: self.steps,
        }
    }

    pub fn count(&self) -> usize {
        self.lessons.len() / self.steps
    }

    /// Some of the sequences. The losses of all such parts add up to the whole's.
    pub fn shard(&self, sequences: Range<usize>) -> Self {
        let rows = sequences.start * self.steps..sequences.end * self.steps;
        let numbers = Vec::from_iter(rows.clone());
        Self {
            steps: self.steps,
            observations: self.observations.select(&Vec::from_iter(sequences), self.steps),
            last_actions: self.last_actions[rows.clone()].into(),
            actions: self.actions.select(&numbers),
            lessons: self.lessons[rows].into(),
            labels: self.labels.select(&numbers).within(&self.totals[1..]),
            totals: self.totals.clone(),
        }
    }

    /// What one frame counts for in a mean.
    pub fn share(&self) -> f32 {
        1.0 / self.totals[0].max(1) as f32
    }
}

#[test]
fn sequences_are_of_the_latest_frames_with_their_own_labels_and_successors() {
    use auxrl_agent::Outcome;
    use auxrl_core::Observation;

    // Frame n shows n, and has the action, the reward and the label n. Episodes last 7 frames, and every other is cut.
    let config = RdpgConfig { replay_depth: 23, burn_in: 2, ..crate::pytorch_test::CONFIG };
    let (spec, heads) = (EnvSpec::new(ObservationSpace::Vector(1), 1), "n:continuous".parse().unwrap());
    let mut replay = Replay::new(&spec, &heads, &config);
    for frames in (0..60).step_by(5).map(|first| first..first + 5) {
        let numbers: Vec<f32> = frames.clone().map(|frame| frame as f32).collect();
        let [observations, last_observations] = [0.0, 0.5].map(|offset| {
            let mut rows = Observations::zeros(spec.observation, 5);
            (0..5).for_each(|row| rows.set(row, Observation::Vector(vec![numbers[row] + offset])).unwrap());
            rows
        });
        let outcome = |n: usize| Outcome {
            reward: n as f32,
            ends_episode: n % 7 == 6,
            is_cut: n % 14 == 6,
            is_idle: false,
        };
        let (starts, outcomes) = frames.map(|frame| (frame % 7 == 0, outcome(frame))).unzip();
        let (labels, episodes) = (LabelBatch::from_flat(&heads, 5, &numbers), Vec::new());
        replay.add(&Rollout {
            observations,
            last_observations,
            starts,
            actions: numbers,
            outcomes,
            labels,
            episodes,
        });
    }
    assert_eq!(replay.tracks[0].numbers.capacity(), 23 * 3);
    let batch = replay.sample(400, &config, &mut auxrl_core::seeds::stream(0, "test", &[]));
    let (seen, labels, mut learnt) = (batch.observations.numbers(), batch.labels.flatten(), Vec::new());
    for (row, lesson) in batch.lessons.iter().enumerate() {
        let (n, has_start) = (seen[row], batch.last_actions[row / 5 * 5..=row].contains(&None));
        assert_eq!(batch.last_actions[row].is_none(), n % 7.0 == 0.0);
        let is_due = n.fract() == 0.0 && (has_start || row % 5 >= 2) && (row % 5 < 4 || n % 14.0 == 13.0);
        assert_eq!((lesson.is_some(), labels[row].is_nan()), (is_due, !is_due));
        let Some(Lesson { reward, ends_task }) = *lesson else { continue };
        assert_eq!(
            ([reward, labels[row], batch.actions.values()[row]], ends_task),
            ([n; 3], n % 14.0 == 13.0)
        );
        assert!(ends_task || seen[row + 1] == n + if n % 14.0 == 6.0 { 0.5 } else { 1.0 });
        learnt.push(n as usize);
    }
    // It holds frames 38 to 59 and one last observation. The first two are burn-in, and the last has no successor yet.
    assert_eq!(std::collections::BTreeSet::from_iter(learnt), (40..59).collect());
}
