//! From observations to one row of numbers for each frame.

use auxrl_core::seeds::Stream;
use auxrl_core::{ObservationSpace, Observations};
use auxrl_kernels::ops::view::{self, CELL_WIDTH, PART_WIDTH};
use auxrl_kernels::ops::{MISSION_WIDTH, Spread, distinct};
use burn::module::{Module, Param};
use burn::tensor::Tensor;

use crate::extra_inputs::{ExtraInputRows, ExtraInputs};
use crate::fused::{Fused, Sum};
use crate::mixed::MixedReader;
use crate::norm::NormRelu;
use crate::symbolic::mission::MissionEncoder;
use crate::{
    LabelEncoder, Linear, Matrix, MissionKind, NetworkConfig, ObservationEncoder, Plugged, Sequences, init,
};

#[derive(Module, Debug)]
pub struct Encoder {
    symbols: Option<SymbolEmbedding>,
    mixed: Option<MixedReader>,
    /// A user's, in place of those two.
    own: Option<Plugged<dyn ObservationEncoder>>,
    linear: Linear,
    extra_inputs: Option<ExtraInputs>,
    labels: Option<LabelEncoder>,
    norm: NormRelu,
}

/// The mission scales and shifts an embedding of each cell, which is then projected to a few numbers.
#[derive(Module, Debug)]
struct SymbolEmbedding {
    parts: Param<Tensor<2>>,
    /// `None` where the mission is read elsewhere.
    mission: Option<MissionEncoder>,
    cell: Linear,
    #[module(skip)]
    object_gain: f32,
}

impl Encoder {
    pub fn inputs(space: ObservationSpace) -> usize {
        match space {
            ObservationSpace::Vector(size) => size,
            ObservationSpace::Symbolic(space) => space.cells() * CELL_WIDTH,
            ObservationSpace::Mixed(space) => MixedReader::outputs(space),
        }
    }

    pub fn new(
        config: &NetworkConfig,
        own: Option<Plugged<dyn ObservationEncoder>>,
        space: ObservationSpace,
        extra_inputs: ExtraInputRows,
        stream: &mut Stream,
    ) -> Self {
        // To the rest of the encoder, a user's rows are a vector observation.
        let space = own.as_ref().map_or(space, |own| ObservationSpace::Vector(own.outputs()));
        let NetworkConfig { width, mission, precision, .. } = *config;
        let mut linear = Linear::new(Self::inputs(space), width, 1.4, stream);
        let symbols = match space {
            ObservationSpace::Vector(_) | ObservationSpace::Mixed(_) => {
                // Without a bias, the normalisation that follows would erase the size of the input.
                linear.bias = init::parameter(init::normal(1, width, (width as f32).sqrt().recip(), stream));
                None
            }
            ObservationSpace::Symbolic(space) => {
                linear.precision = precision;
                Some(SymbolEmbedding {
                    parts: init::parameter(init::normal(space.parts.iter().sum(), PART_WIDTH, 0.6, stream)),
                    mission: (mission != MissionKind::Phrases)
                        .then(|| MissionEncoder::new(mission, [space.vocabulary, space.max_words], stream)),
                    object_gain: config.object_gain,
                    cell: Linear { precision, ..Linear::new(PART_WIDTH, CELL_WIDTH, 1.4, stream) },
                })
            }
        };
        let mixed = match space {
            ObservationSpace::Mixed(space) => Some(MixedReader::new(space, config, stream)),
            _ => None,
        };
        Self {
            symbols,
            mixed,
            own,
            linear,
            extra_inputs: ExtraInputs::new(extra_inputs, width, stream),
            labels: None,
            norm: NormRelu::new(width),
        }
    }

    pub fn with_labels(self, labels: Option<LabelEncoder>) -> Self {
        Self { labels, ..self }
    }

    pub fn adapt(&mut self, observations: &Observations) {
        self.mixed.iter_mut().for_each(|reader| reader.adapt(observations));
        self.own.iter_mut().for_each(|own| own.adapt(observations));
        self.labels.iter_mut().for_each(|labels| labels.adapt(observations));
    }

    /// Gives a row for each distinct input, and the row of each frame. `more` has a row to add for each frame.
    pub fn forward(&self, input: Sequences, more: Option<Tensor<2>>) -> (Tensor<2>, Vec<u32>) {
        let (encoded, places) = self.normalized(input, more);
        let Some(labels) = &self.labels else { return (encoded, places) };
        // Before the normalisation, a large observation would drown the labels.
        let frames = (0..places.len() as u32).collect();
        (Sum.apply([Spread(places).apply([encoded]).value, labels.forward(input.observations)]).value, frames)
    }

    fn normalized(&self, input: Sequences, more: Option<Tensor<2>>) -> (Tensor<2>, Vec<u32>) {
        let (sums, views) = self.observe(input.observations);
        let frames = || (0..views.len() as u32).collect();
        let (offsets, places) =
            match (self.extra_inputs.as_ref().map(|extra_inputs| extra_inputs.forward(input)), more) {
                (Some(extra_inputs), None) => extra_inputs,
                (None, Some(more)) => (more, frames()),
                (Some((extra_inputs, places)), Some(more)) => {
                    (Sum.apply([more, Spread(places).apply([extra_inputs]).value]).value, frames())
                }
                (None, None) => {
                    let [rows, width] = sums.dims();
                    let nothing = Matrix::zeros(1, width).into_tensor(&sums.device());
                    return (
                        self.norm.forward(sums, nothing, (0..rows as u32).map(|row| [row, 0]).collect()),
                        views,
                    );
                }
            };
        let (rows, places) = distinct(views.into_iter().zip(places));
        (self.norm.forward(sums, offsets, rows.into_iter().map(Into::into).collect()), places)
    }

    /// Gives a row for each distinct observation, and the row of each frame.
    fn observe(&self, observations: &Observations) -> (Tensor<2>, Vec<u32>) {
        let Linear { weight, bias, precision } = &self.linear;
        match (&self.symbols, observations.space()) {
            (Some(embedding), ObservationSpace::Symbolic(space)) => {
                let read = space.cells() + if embedding.mission.is_some() { space.max_words } else { 0 };
                let (symbols, views) = distinct(observations.symbol_rows().map(|row| &row[..read]));
                let (missions, modulate, layer) =
                    view::index(&symbols, space, embedding.object_gain, *precision);
                let missions = match &embedding.mission {
                    Some(encoder) => encoder.forward(&missions),
                    None => Matrix::zeros(1, MISSION_WIDTH).into_tensor(&weight.device()),
                };
                let pairs = modulate.apply([embedding.parts.val(), missions]);
                (layer.apply([embedding.cell.forward(pairs.value), weight.val(), bias.val()]).value, views)
            }
            (_, space) => {
                let numbers = match (&self.own, &self.mixed) {
                    (Some(own), _) => own.forward(observations, &weight.device()),
                    (_, Some(reader)) => reader.forward(observations, &weight.device()),
                    _ => {
                        Matrix::new(observations.numbers().to_vec(), observations.rows(), Self::inputs(space))
                            .into_tensor(&weight.device())
                    }
                };
                let sums = self.linear.forward(numbers);
                (sums, (0..observations.rows() as u32).collect())
            }
        }
    }
}
