//! The tasks that need no label: what each is given, and what it predicts.

use std::ops::Range;

use auxrl_core::{ActionKind, EnvSpec, ImageSpace, Kind, Layout, Moments, ObservationSpace, Observations};
use auxrl_nn::Matrix;

use crate::SequenceBatch;

/// An image is predicted as the means of at most this many patches along each side.
const PATCHES: usize = 12;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Objective {
    /// From the features and the action, the reward.
    Reward,
    /// From the features and the action, the next observation.
    NextObservation,
    /// From the features and the action, the next features, with a stop-gradient.
    NextLatent,
    /// From the features of an observation and of the next, each on its own, the action between them.
    InverseAction,
}

impl Objective {
    pub const ALL: [Self; 4] = [Self::Reward, Self::NextObservation, Self::NextLatent, Self::InverseAction];

    pub fn name(self) -> &'static str {
        ["reward", "next_observation", "next_latent", "inverse_action"][self as usize]
    }

    /// In any letter case.
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|objective| objective.name().eq_ignore_ascii_case(name))
    }
}

/// An objective, in one environment's spaces.
#[derive(Clone, Debug, PartialEq)]
pub struct LabelFree {
    pub objective: Objective,
    observation: ObservationSpace,
    /// The options of each choice. Empty for continuous actions.
    choices: Vec<usize>,
    /// The numbers in an action, where each choice is one-hot.
    pub(crate) action_inputs: usize,
}

impl LabelFree {
    pub(crate) fn new(objective: Objective, env: &EnvSpec) -> Self {
        let choices = match &env.action_kind {
            ActionKind::Choice => vec![env.actions],
            ActionKind::Choices(sizes) => sizes.clone(),
            ActionKind::Numbers => Vec::new(),
        };
        Self { objective, observation: env.observation, choices, action_inputs: env.actions }
    }

    /// The shape of `next_latent`'s is set once the network is known.
    pub(crate) fn targets(&self) -> (Kind, Layout) {
        let (kind, elements) = match (self.objective, self.observation) {
            (Objective::Reward | Objective::NextLatent, _) => (Kind::Continuous(1), 1),
            (Objective::InverseAction, _) => match self.choices.iter().max() {
                Some(&options) => (Kind::Multiclass(options), self.choices.len()),
                None => (Kind::Continuous(1), self.action_inputs),
            },
            (_, ObservationSpace::Vector(size)) => (Kind::Continuous(1), size),
            (_, ObservationSpace::Symbolic(space)) => {
                (Kind::Binary, space.cells() * space.parts.iter().sum::<usize>())
            }
            (_, ObservationSpace::Mixed(space)) => {
                let pooled =
                    space.placed_images().map(|(image, _)| pooled_shape(image).iter().product::<usize>());
                (Kind::Continuous(1), space.measures + space.flags + pooled.sum::<usize>())
            }
        };
        (kind, Layout::of_shape(&[elements]))
    }

    /// Whether this frame has a target. No target comes from another episode.
    pub(crate) fn has_target(&self, batch: &SequenceBatch, row: usize) -> bool {
        if self.objective == Objective::Reward { batch.is_learnt[row] } else { batch.has_next(row) }
    }

    /// Writes a frame's target into zeros. `latents` are the [`standardized`] features, for `next_latent`.
    pub(crate) fn write_target(
        &self,
        batch: &SequenceBatch,
        latents: &Matrix,
        row: usize,
        target: &mut [f32],
    ) {
        match self.objective {
            Objective::Reward => target[0] = batch.rewards[row],
            Objective::NextObservation => write_observation(&batch.observations, row + 1, target),
            Objective::NextLatent => target.copy_from_slice(latents.row(row + 1)),
            Objective::InverseAction => target.copy_from_slice(batch.action(row)),
        }
    }

    /// Each frame's action, with each choice one-hot.
    pub(crate) fn actions(&self, batch: &SequenceBatch) -> Matrix {
        if self.choices.is_empty() {
            return Matrix::new(batch.actions.clone(), batch.rows(), self.action_inputs);
        }
        let mut one_hot = Matrix::zeros(batch.rows(), self.action_inputs);
        let mut rest = one_hot.values_mut();
        for (&choice, &options) in batch.actions.iter().zip(self.choices.iter().cycle()) {
            rest.split_off_mut(..options).expect("a row for each frame")[choice as usize] = 1.0;
        }
        one_hot
    }
}

/// The features less their means, over one standard deviation for all of them. Shrinking the features then gains nothing.
pub(crate) fn standardized(mut features: Matrix) -> Matrix {
    let rows = features.rows() as f32;
    let width = features.columns();
    let mut means = vec![0.0; width];
    for row in features.values().chunks(width) {
        means.iter_mut().zip(row).for_each(|(mean, feature)| *mean += feature / rows);
    }
    for row in features.values_mut().chunks_mut(width) {
        row.iter_mut().zip(&means).for_each(|(feature, mean)| *feature -= mean);
    }
    let variance = f64::from(features.dot(&features)) / features.values().len() as f64;
    let factor = Moments { variance, ..Moments::default() }.scale().recip();
    features.values_mut().iter_mut().for_each(|feature| *feature *= factor);
    features
}

/// Numbers as they are, images pooled, and each part of a symbolic cell one-hot. Text is left out.
fn write_observation(observations: &Observations, row: usize, mut target: &mut [f32]) {
    let (numbers, bytes) = observations.row(row);
    let mut next =
        |count: usize| target.split_off_mut(..count).expect("the target has room for the observation");
    match observations.space() {
        ObservationSpace::Vector(size) => next(size).copy_from_slice(numbers),
        ObservationSpace::Symbolic(space) => {
            for &cell in &bytes[..space.cells()] {
                space
                    .decode(cell)
                    .into_iter()
                    .zip(space.parts)
                    .for_each(|(part, values)| next(values)[part] = 1.0);
            }
        }
        ObservationSpace::Mixed(space) => {
            let count = space.measures + space.flags;
            next(count).copy_from_slice(&numbers[..count]);
            for (image, place) in space.placed_images() {
                let pooled = next(pooled_shape(image).iter().product());
                if image.in_bytes {
                    pool(image, &bytes[place], pooled)
                } else {
                    pool(image, &numbers[place], pooled)
                }
            }
        }
    }
}

fn pooled_shape(image: ImageSpace) -> [usize; 3] {
    let [height, width, channels] = image.shape.map(usize::from);
    [height.min(PATCHES), width.min(PATCHES), channels]
}

fn pool<T: Copy + Into<f32>>(image: ImageSpace, pixels: &[T], pooled: &mut [f32]) {
    let [height, width, channels] = image.shape.map(usize::from);
    let [down, across, _] = pooled_shape(image);
    let span = |patch: usize, patches: usize, side: usize| -> Range<usize> {
        patch * side / patches..(patch + 1) * side / patches
    };
    for (patch, means) in pooled.chunks_mut(channels).enumerate() {
        let lines = span(patch / across, down, height);
        let columns = span(patch % across, across, width);
        let count = (lines.len() * columns.len()) as f32;
        for line in lines {
            let own = &pixels[(line * width + columns.start) * channels..][..columns.len() * channels];
            for pixel in own.chunks(channels) {
                means.iter_mut().zip(pixel).for_each(|(sum, &value)| *sum += value.into());
            }
        }
        means.iter_mut().for_each(|sum| *sum /= count);
    }
}

#[test]
fn an_image_is_pooled_to_the_means_of_its_patches() {
    let image = ImageSpace { shape: [1, 24, 2], in_bytes: true, is_standardized: true };
    let mut pooled = [0.0; 24];
    pool(image, &Vec::from_iter(0..48_u8), &mut pooled);
    assert_eq!(pooled[..4], [1.0, 2.0, 5.0, 6.0]);
}
