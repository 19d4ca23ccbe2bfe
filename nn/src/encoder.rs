//! From observations to one row of numbers for each frame.

use auxrl_core::ObservationSpace;
use auxrl_core::seeds::Stream;
use burn::module::{Module, Param};
use burn::tensor::Tensor;

use crate::distinct::distinct;
use crate::fused::Fused;
use crate::mission::MissionEncoder;
use crate::norm::NormRelu;
use crate::view::{self, CELL_WIDTH, PART_WIDTH};
use crate::{CoreKind, Linear, Matrix, NetworkConfig, Sequences, init};

#[derive(Module, Debug)]
pub struct Encoder {
    symbols: Option<SymbolEmbedding>,
    linear: Linear,
    last_action: Option<LastAction>,
    norm: NormRelu,
}

/// Tells the network what the agent last did. Without that, it cannot know that an action changed nothing,
/// and its most likely action gets stuck.
#[derive(Module, Debug)]
struct LastAction {
    /// A row for the start of an episode, and then one for each action.
    embedding: Param<Tensor<2>>,
}

/// The mission scales and shifts an embedding of each cell, which is then projected to a few numbers.
#[derive(Module, Debug)]
struct SymbolEmbedding {
    parts: Param<Tensor<2>>,
    mission: MissionEncoder,
    cell: Linear,
    #[module(skip)]
    object_gain: f32,
}

impl Encoder {
    pub fn inputs(space: ObservationSpace) -> usize {
        match space {
            ObservationSpace::Vector(size) => size,
            ObservationSpace::Symbolic(space) => space.cells() * CELL_WIDTH,
        }
    }

    pub fn new(config: &NetworkConfig, space: ObservationSpace, actions: usize, stream: &mut Stream) -> Self {
        let NetworkConfig { width, mission, precision, .. } = *config;
        let mut linear = Linear::new(Self::inputs(space), width, 1.4, stream);
        let symbols = match space {
            ObservationSpace::Vector(_) => {
                // Without a bias, the normalisation that follows would erase the size of the input.
                linear.bias = init::parameter(init::normal(1, width, (width as f32).sqrt().recip(), stream));
                None
            }
            ObservationSpace::Symbolic(space) => {
                linear.precision = precision;
                Some(SymbolEmbedding {
                    parts: init::parameter(init::normal(space.parts.iter().sum(), PART_WIDTH, 0.6, stream)),
                    mission: MissionEncoder::new(mission, space, stream),
                    object_gain: config.object_gain,
                    cell: Linear { precision, ..Linear::new(PART_WIDTH, CELL_WIDTH, 1.4, stream) },
                })
            }
        };
        // The last action is a memory of one step, so a network without memory goes without it.
        let last_action = (config.last_action && config.core != CoreKind::None).then(|| LastAction {
            embedding: init::parameter(init::normal(actions + 1, width, 0.1, stream)),
        });
        Self { symbols, linear, last_action, norm: NormRelu::new(width) }
    }

    /// Gives a row for each distinct input, and the row of each frame.
    pub fn forward(&self, Sequences { observations, last_actions, .. }: Sequences) -> (Tensor<2>, Vec<u32>) {
        let Linear { weight, bias, precision } = &self.linear;
        let (sums, views) = match (&self.symbols, observations.space()) {
            (Some(embedding), ObservationSpace::Symbolic(space)) => {
                let (symbols, views) = distinct(observations.symbol_rows());
                let (missions, modulate, layer) =
                    view::index(&symbols, space, embedding.object_gain, *precision);
                let pairs = modulate.apply([embedding.parts.val(), embedding.mission.forward(&missions)]);
                (layer.apply([embedding.cell.forward(pairs.value), weight.val(), bias.val()]).value, views)
            }
            (_, space) => {
                let numbers =
                    Matrix::new(observations.numbers().to_vec(), observations.rows(), Self::inputs(space));
                let sums = self.linear.forward(numbers.into_tensor(&weight.device()));
                (sums, (0..observations.rows() as u32).collect())
            }
        };
        let Some(LastAction { embedding }) = &self.last_action else {
            let [rows, width] = sums.dims();
            let nothing = Matrix::zeros(1, width).into_tensor(&weight.device());
            return (self.norm.forward(sums, nothing, (0..rows as u32).map(|row| [row, 0]).collect()), views);
        };
        let offsets = last_actions.iter().map(|action| action.map_or(0, |action| action + 1));
        let (rows, places) = distinct(views.into_iter().zip(offsets));
        (self.norm.forward(sums, embedding.val(), rows.into_iter().map(Into::into).collect()), places)
    }
}
