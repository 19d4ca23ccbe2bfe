//! Turns the parts of a mixed observation into one row of numbers near 1 in size.

mod image;
mod normalizer;

use auxrl_core::seeds::Stream;
use auxrl_core::{MixedSpace, Observations};
use auxrl_kernels::ops::{MISSION_WIDTH, Spread, distinct};
use burn::module::Module;
use burn::tensor::{Device, Tensor};
use image::ImageReader;

use crate::fused::{Fused, join_columns};
use crate::symbolic::mission::MissionEncoder;
use crate::{Matrix, MissionKind, NetworkConfig, RunningMoments};

#[derive(Module, Debug)]
pub struct MixedReader {
    measures: Option<RunningMoments>,
    images: Vec<ImageReader>,
    text: Option<MissionEncoder>,
    #[module(skip)]
    space: MixedSpace,
}

impl MixedReader {
    pub fn new(space: MixedSpace, config: &NetworkConfig, stream: &mut Stream) -> Self {
        let order = if config.mission == MissionKind::Bag { MissionKind::Bag } else { MissionKind::Ordered };
        let image = |(image, place)| ImageReader::new(image, place, config.precision, stream);
        Self {
            measures: (space.measures > 0).then(|| RunningMoments::new(space.measures)),
            images: space.placed_images().map(image).collect(),
            text: (space.letters > 0).then(|| MissionEncoder::new(order, [256, space.letters], stream)),
            space,
        }
    }

    pub fn outputs(space: MixedSpace) -> usize {
        let images: usize = space.placed_images().map(|(image, _)| ImageReader::outputs(image)).sum();
        space.measures + space.flags + images + if space.letters > 0 { MISSION_WIDTH } else { 0 }
    }

    /// The numbers that one frame's images are worked into on the way.
    pub fn work(space: MixedSpace) -> usize {
        space.placed_images().map(|(image, _)| ImageReader::work(image)).sum()
    }

    pub fn adapt(&mut self, observations: &Observations) {
        if let Some(measures) = &mut self.measures {
            normalizer::adapt(
                measures,
                1.0,
                (0..observations.rows()).map(|row| &observations.row(row).0[..self.space.measures]),
            );
        }
        self.images.iter_mut().for_each(|image| image.adapt(observations));
    }

    pub fn forward(&self, observations: &Observations, device: &Device) -> Tensor<2> {
        let MixedSpace { measures, flags, letters, .. } = self.space;
        let rows = observations.rows();
        let numbers = (measures + flags > 0).then(|| {
            let mut numbers = Matrix::stale(rows, measures + flags);
            let standard = self.measures.as_ref().map(|moments| normalizer::standard(moments, 1.0, 1));
            for (row, out) in numbers.values_mut().chunks_mut(measures + flags).enumerate() {
                let own = observations.row(row).0;
                let (out, out_flags) = out.split_at_mut(measures);
                standard.iter().for_each(|standard| standard.apply(own, out));
                out_flags.copy_from_slice(&own[measures..][..flags]);
            }
            numbers.into_tensor(device)
        });
        let text = self.text.as_ref().map(|encoder| {
            let (texts, places) = distinct(observations.symbol_rows().map(|row| &row[row.len() - letters..]));
            Spread(places).apply([encoder.forward(&texts)]).value
        });
        let images = self.images.iter().map(|image| image.forward(observations));
        join_columns(numbers.into_iter().chain(images).chain(text).collect())
    }
}
