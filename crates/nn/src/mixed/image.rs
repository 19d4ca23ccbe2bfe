//! A small convolutional network, as deep as its image needs.

use std::ops::Range;

use auxrl_core::seeds::Stream;
use auxrl_core::{ImageSpace, Observations};
use auxrl_kernels::ops::{FirstLayer, Patches};
use burn::module::Module;
use burn::tensor::Tensor;

use super::normalizer;
use crate::fused::Fused;
use crate::{Linear, Precision, RunningMoments};

/// Layers are added until no side is longer than this.
const LAST_SIDE: usize = 10;
/// About how many pixels of a rollout its statistics are taken from.
const SAMPLE: usize = 1 << 16;

#[derive(Module, Debug)]
pub struct ImageReader {
    channels: RunningMoments,
    layers: Vec<Linear>,
    #[module(skip)]
    space: ImageSpace,
    #[module(skip)]
    place: Range<usize>,
}

/// Each layer's patches, and then the last layer's output as one patch.
fn plan(image: ImageSpace) -> Vec<Patches> {
    let mut shape = image.shape.map(usize::from);
    let mut plan = Vec::new();
    while plan.is_empty() || shape[0].max(shape[1]) > LAST_SIDE {
        let [down, across] = [shape[0], shape[1]].map(|side| match side {
            48.. if plan.is_empty() => (8, 4),
            _ if side > LAST_SIDE => (4, 2),
            _ => (side.min(3), 1),
        });
        let patches = Patches { shape, kernel: [down.0, across.0], stride: [down.1, across.1] };
        shape = [patches.output()[0], patches.output()[1], if plan.is_empty() { 16 } else { 32 }];
        plan.push(patches);
    }
    plan.push(Patches::whole(shape));
    plan
}

impl ImageReader {
    pub fn new(space: ImageSpace, place: Range<usize>, precision: Precision, stream: &mut Stream) -> Self {
        let layer = |pair: &[Patches]| Linear {
            precision,
            ..Linear::new(pair[0].output()[2], pair[1].shape[2], 1.4, stream)
        };
        let channels = RunningMoments::new(space.shape[2].into());
        Self { channels, layers: plan(space).windows(2).map(layer).collect(), space, place }
    }

    pub fn outputs(space: ImageSpace) -> usize {
        plan(space).last().map_or(0, |whole| whole.output()[2])
    }

    pub fn work(space: ImageSpace) -> usize {
        plan(space)
            .iter()
            .flat_map(|patches| [patches.shape, patches.output()])
            .map(|shape| -> usize { shape.iter().product() })
            .sum()
    }

    fn first_scale(&self) -> f32 {
        if self.space.in_bytes { 255.0 } else { 1.0 }
    }

    pub fn adapt(&mut self, observations: &Observations) {
        if !self.space.is_standardized {
            return;
        }
        let channels = usize::from(self.space.shape[2]);
        let place = &self.place;
        let first_scale = self.first_scale();
        // Odd, so that it does not keep to one step of the sequences.
        let skip = (observations.rows() * place.len() / channels / SAMPLE) | 1;
        let rows = (0..observations.rows()).step_by(skip).map(|row| observations.row(row));
        match self.space.in_bytes {
            true => normalizer::adapt(
                &mut self.channels,
                first_scale,
                rows.flat_map(|row| row.1[place.clone()].chunks(channels)),
            ),
            false => normalizer::adapt(
                &mut self.channels,
                first_scale,
                rows.flat_map(|row| row.0[place.clone()].chunks(channels)),
            ),
        }
    }

    pub fn forward(&self, observations: &Observations) -> Tensor<2> {
        let plan = plan(self.space);
        let rows = (0..observations.rows()).map(|row| observations.row(row));
        let first = match self.space.in_bytes {
            true => self.read(rows.map(|row| row.1), plan[0]),
            false => self.read(rows.map(|row| row.0), plan[0]),
        };
        let further = self.layers[1..].iter().zip(&plan[2..]);
        further.fold(plan[1].apply([first]).value, |patches, (layer, next)| {
            next.apply([layer.forward_relu(patches)]).value
        })
    }

    fn read<'a, T: Copy + Into<f32> + Send + 'static>(
        &self,
        rows: impl Iterator<Item = &'a [T]>,
        patches: Patches,
    ) -> Tensor<2> {
        let Linear { weight, bias, precision } = &self.layers[0];
        let standard = normalizer::standard(&self.channels, self.first_scale(), patches.shape[1]);
        let pixels = rows.map(|row| &row[self.place.clone()]).collect::<Vec<_>>().concat();
        FirstLayer { pixels, standard, patches, precision: *precision }
            .apply([weight.val(), bias.val()])
            .value
    }
}

#[test]
fn images_of_any_shape_come_down_to_a_few_thousand_numbers() {
    let outputs = |shape| ImageReader::outputs(ImageSpace { shape, in_bytes: true, is_standardized: true });
    assert_eq!(
        [[84, 84, 4], [7, 7, 3], [210, 160, 3], [5, 90, 1]].map(outputs),
        [9 * 9 * 32, 400, 5 * 7 * 32, 320]
    );
}
