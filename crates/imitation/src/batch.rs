//! Packs whole episodes into sequences of one length, so that little is padding and no hidden state is cut short.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;
use std::sync::Arc;

use auxrl_aux::{
    ExtraInfoCollector, HeadSpecs, LabelBatch, LabelSource, SequenceBatch, Timing, Totals, Value,
};
use auxrl_core::{ActionKind, Observations};
use auxrl_nn::{Matrix, Repeats};
use auxrl_train::{Agent, Batch, Minibatch, TrainError, number_of};

use crate::Demonstrations;

#[derive(Clone, Copy)]
struct Place {
    episode: usize,
    frame: usize,
    is_first: bool,
    is_last: bool,
}

/// Which frame each row of a minibatch holds.
pub struct Packed<'a> {
    packer: &'a Packer,
    steps: usize,
    /// `None` is padding.
    places: Vec<Option<Place>>,
    pub labels: LabelBatch,
    /// The rows that are not padding.
    frames: usize,
}

/// What imitation keeps of a frame.
#[derive(Clone, Copy, Default)]
pub struct Frame {
    /// The discounted rewards from it on.
    pub discounted_return: f32,
}

/// Makes minibatches of demonstrations for one agent.
pub struct Packer {
    demos: Arc<Demonstrations>,
    heads: HeadSpecs,
    action_kind: ActionKind,
    repeats: Repeats,
    hidden_size: usize,
    discount: f32,
}

impl Packer {
    pub fn new(demos: Arc<Demonstrations>, agent: &Agent, discount: f32) -> Self {
        Self {
            demos,
            heads: agent.aux.specs().clone(),
            action_kind: agent.action_kind.clone(),
            repeats: agent.repeats(),
            hidden_size: agent.network.hidden_size(),
            discount,
        }
    }

    /// The `seed` and the `number` decide how `@shuffled` labels are dealt.
    pub fn pack(&self, episodes: &[usize], seed: u64, number: u64) -> Result<Packed<'_>, TrainError> {
        let demos = &*self.demos;
        let mut spans: Vec<_> =
            episodes.iter().map(|&episode| (demos.frames(episode..episode + 1), episode)).collect();
        spans.sort_by_key(|(frames, _)| Reverse(frames.len()));
        let longest = spans[0].0.len();
        let frames = spans.iter().map(|(frames, _)| frames.len()).sum::<usize>();
        // The longest episode left goes to the emptiest sequence. An even count of those suits two shards.
        let count = match frames / longest {
            ..2 => 1,
            count => count / 2 * 2,
        };
        let mut sequences = vec![Vec::new(); count];
        let mut emptiest = BinaryHeap::from_iter((0..count).map(|index| Reverse((0, index))));
        for (span, episode) in spans {
            let Reverse((filled, index)) = &mut *emptiest.peek_mut().expect("there is a sequence");
            let place = |frame| {
                Some(Place { episode, frame, is_first: frame == span.start, is_last: frame + 1 == span.end })
            };
            sequences[*index].extend(span.clone().map(place));
            *filled += span.len();
        }
        let steps = sequences.iter().map(Vec::len).fold(0, usize::max);
        // The first sequences have the longest episodes, which this order deals among the shards.
        let mut order = Vec::from_iter(0..count);
        order.sort_unstable_by_key(|index| index.reverse_bits());
        sequences.iter_mut().for_each(|sequence| sequence.resize(steps, None));
        let places: Vec<_> = order.into_iter().flat_map(|index| &sequences[index]).copied().collect();
        // To the collector, this is one step of as many environments as there are rows.
        let mut collector = ExtraInfoCollector::new(&self.heads, 1, places.len());
        collector.record_labels(0, &Labels { demos, places: &places, timing: Timing::Now })?;
        collector.record_after(0, &Labels { demos, places: &places, timing: Timing::Next })?;
        collector.deal_as(seed, number);
        Ok(Packed { packer: self, steps, labels: collector.finish()?, places, frames })
    }
}

impl Minibatch for Packed<'_> {
    type Frame = Frame;
    const IS_REPLICATED: bool = true;

    fn count(&self) -> usize {
        self.places.len() / self.steps
    }

    fn totals(&self) -> Totals {
        Totals {
            frames: self.frames,
            labels: self.labels.counts(&Vec::from_iter(0..self.places.len())).collect(),
        }
    }

    fn shard(&self, sequences: Range<usize>, totals: &Totals) -> Batch<Frame> {
        let Packer { demos, action_kind, discount, hidden_size, .. } = self.packer;
        let rows = sequences.start * self.steps..sequences.end * self.steps;
        let places = &self.places[rows.clone()];
        let mut observations = Observations::zeros(demos.spec.observation, places.len());
        let mut counter = self.packer.repeats.clone();
        let mut last_actions = Vec::new();
        let mut repeats = Vec::new();
        let mut actions = Vec::new();
        let mut frame = 0;
        for (row, place) in places.iter().enumerate() {
            // Padding repeats the frame before it, which the encoder then works out only once.
            frame = place.map_or(frame, |place| place.frame);
            let later = place.filter(|place| !place.is_first);
            let last_action = later.map(|place| number_of(demos.action(place.frame - 1), action_kind));
            demos.observe_into(frame, observations.row_mut(row));
            counter.advance(last_action, || observations.get(row));
            repeats.extend_from_slice(counter.counts());
            last_actions.push(last_action);
            actions.extend_from_slice(demos.action(frame));
        }
        let rewards: Vec<f32> =
            places.iter().map(|place| place.map_or(0.0, |place| demos.rewards[place.frame])).collect();
        let mut frames = vec![Frame::default(); places.len()];
        let mut ahead = 0.0;
        for ((own, place), reward) in frames.iter_mut().zip(places).zip(&rewards).rev() {
            let Some(place) = place else { continue };
            ahead = reward + if place.is_last { 0.0 } else { discount * ahead };
            own.discounted_return = ahead;
        }
        let sequences = SequenceBatch {
            steps: self.steps,
            observations,
            last_actions,
            repeats,
            // Each sequence starts with an episode.
            hidden_state: Matrix::zeros(sequences.len(), *hidden_size),
            actions,
            rewards,
            is_learnt: places.iter().map(Option::is_some).collect(),
            labels: self.labels.select(&Vec::from_iter(rows)).within(&totals.labels),
            learnt_in_minibatch: totals.frames,
        };
        Batch { sequences, frames }
    }
}

/// The labels of each row's observation, or those that its action brought.
struct Labels<'a> {
    demos: &'a Demonstrations,
    places: &'a [Option<Place>],
    timing: Timing,
}

impl LabelSource for Labels<'_> {
    fn environments(&self, _: &str) -> Option<usize> {
        Some(self.places.len())
    }

    fn get(&self, name: &str, row: usize) -> Option<Value> {
        let label = self.demos.labels.iter().find(|label| label.spec.name == name)?;
        let Some(Place { episode, frame, is_last, .. }) = self.places[row] else {
            return Some(Value::Missing);
        };
        let (values, index) = match self.timing == Timing::Now || label.spec.outcome {
            true => (&label.values, frame),
            false if is_last => (&label.last, episode),
            false => (&label.values, frame + 1),
        };
        Some(match &values[index * label.spec.values()..][..label.spec.values()] {
            [only] if only.is_nan() => Value::Missing,
            [number] => Value::Number(*number),
            numbers => Value::Numbers(numbers.into()),
        })
    }

    fn names(&self) -> Vec<String> {
        self.demos.labels.iter().map(|label| label.spec.name.clone()).collect()
    }
}
