//! Packs whole episodes into sequences of one length, so that little is padding and no memory is cut short.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;

use auxrl_agent::{Agent, TrainError, number_of};
use auxrl_aux::{ExtraInfoCollector, HeadSpecs, LabelBatch, LabelSource, Timing, Value};
use auxrl_core::Observations;
use auxrl_nn::{Matrix, Network, Sequences};

use crate::Demonstrations;

#[derive(Clone, Copy)]
struct Place {
    episode: usize,
    frame: usize,
    is_first: bool,
    is_last: bool,
}

/// Which frame each row of a minibatch holds.
pub struct Layout<'a> {
    demos: &'a Demonstrations,
    steps: usize,
    /// `None` is padding.
    places: Vec<Option<Place>>,
    pub labels: LabelBatch,
    /// Those that are not padding.
    pub frames: usize,
}

/// Some of a minibatch's sequences.
pub struct Batch {
    steps: usize,
    pub observations: Observations,
    last_actions: Vec<Option<u32>>,
    repeats: Vec<u8>,
    /// It is blank, as each sequence starts with an episode.
    pub memory: Matrix,
    pub actions: Vec<f32>,
    /// The discounted rewards from each frame on.
    pub returns: Vec<f32>,
    pub is_padding: Vec<bool>,
    pub labels: LabelBatch,
    /// The frames of the whole minibatch.
    pub total: usize,
}

impl<'a> Layout<'a> {
    /// `deal` is a seed and a number, which decide how `@shuffled` labels are dealt.
    pub fn new(
        demos: &'a Demonstrations,
        episodes: &[usize],
        heads: &HeadSpecs,
        deal: (u64, u64),
    ) -> Result<Self, TrainError> {
        let mut spans: Vec<_> =
            episodes.iter().map(|&episode| (demos.frames(episode..episode + 1), episode)).collect();
        spans.sort_by_key(|(frames, _)| Reverse(frames.len()));
        let (longest, frames) =
            (spans[0].0.len(), spans.iter().map(|(frames, _)| frames.len()).sum::<usize>());
        // The longest episode left goes to the emptiest sequence. An even count of those suits two shards.
        let count = match frames / longest {
            ..2 => 1,
            count => count / 2 * 2,
        };
        let (mut sequences, mut emptiest) =
            (vec![Vec::new(); count], BinaryHeap::from_iter((0..count).map(|index| Reverse((0, index)))));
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
        let mut collector = ExtraInfoCollector::new(heads, 1, places.len());
        collector.record_labels(0, &Labels { demos, places: &places, timing: Timing::Now })?;
        collector.record_after(0, &Labels { demos, places: &places, timing: Timing::Next })?;
        collector.deal_as(deal.0, deal.1);
        Ok(Self { demos, steps, labels: collector.finish()?, places, frames })
    }

    pub fn sequences(&self) -> usize {
        self.places.len() / self.steps
    }

    /// The losses of all such parts add up to the minibatch's.
    pub fn shard<N: Network>(&self, sequences: Range<usize>, agent: &Agent<N>, discount: f32) -> Batch {
        let (demos, rows) = (self.demos, sequences.start * self.steps..sequences.end * self.steps);
        let places = &self.places[rows.clone()];
        let (mut observations, mut counter) =
            (Observations::zeros(demos.spec.observation, places.len()), agent.repeats());
        let (mut last_actions, mut repeats, mut actions, mut frame) = (Vec::new(), Vec::new(), Vec::new(), 0);
        for (row, place) in places.iter().enumerate() {
            // Padding repeats the frame before it, which the encoder then works out only once.
            frame = place.map_or(frame, |place| place.frame);
            let later = place.filter(|place| !place.is_first);
            let last_action = later.map(|place| number_of(demos.action(place.frame - 1), &agent.action_kind));
            demos.observe_into(frame, observations.row_mut(row));
            counter.advance(last_action, || observations.get(row));
            repeats.extend_from_slice(counter.counts());
            last_actions.push(last_action);
            actions.extend_from_slice(demos.action(frame));
        }
        let (mut returns, mut ahead) = (vec![0.0; places.len()], 0.0);
        for (own, place) in returns.iter_mut().zip(places).rev() {
            let Some(place) = place else { continue };
            ahead = demos.rewards[place.frame] + if place.is_last { 0.0 } else { discount * ahead };
            *own = ahead;
        }
        Batch {
            steps: self.steps,
            observations,
            last_actions,
            repeats,
            memory: Matrix::zeros(sequences.len(), agent.network.memory_size()),
            actions,
            returns,
            is_padding: places.iter().map(Option::is_none).collect(),
            labels: self.labels.select_shard(&Vec::from_iter(0..self.places.len()), rows),
            total: self.frames,
        }
    }
}

impl Batch {
    pub fn sequences(&self) -> Sequences<'_> {
        let Self { observations, last_actions, repeats, steps, .. } = self;
        Sequences { observations, last_actions, repeats, steps: *steps }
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
        Some(match &values[index * label.spec.kind.values()..][..label.spec.kind.values()] {
            [first, ..] if first.is_nan() => Value::Missing,
            [number] => Value::Number(*number),
            numbers => Value::Numbers(numbers.into()),
        })
    }

    fn names(&self) -> Vec<String> {
        self.demos.labels.iter().map(|label| label.spec.name.clone()).collect()
    }
}
