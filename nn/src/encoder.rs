//! From observations to one row of numbers for each frame.

use auxrl_core::seeds::Stream;
use auxrl_core::{ObservationSpace, Observations};
use burn::module::{Module, Param};
use burn::tensor::Tensor;

use crate::fused::Fused;
use crate::mission::{MissionEncoder, MissionKind};
use crate::norm::NormRelu;
use crate::view::{self, CELL_WIDTH, PART_WIDTH};
use crate::{Linear, Matrix, init};

#[derive(Module, Debug)]
pub struct Encoder {
    symbols: Option<SymbolEmbedding>,
    linear: Linear,
    norm: NormRelu,
}

/// The mission scales and shifts an embedding of each cell, which is then projected to a few numbers.
#[derive(Module, Debug)]
struct SymbolEmbedding {
    parts: Param<Tensor<2>>,
    mission: MissionEncoder,
    cell: Linear,
}

impl Encoder {
    pub fn inputs(space: ObservationSpace) -> usize {
        match space {
            ObservationSpace::Vector(size) => size,
            ObservationSpace::Symbolic(space) => space.cells() * CELL_WIDTH,
        }
    }

    pub fn new(space: ObservationSpace, mission: MissionKind, width: usize, stream: &mut Stream) -> Self {
        let mut linear = Linear::new(Self::inputs(space), width, 1.4, stream);
        let symbols = match space {
            ObservationSpace::Vector(_) => {
                // Without a bias, the normalisation that follows would erase the size of the input.
                linear.bias = init::parameter(init::normal(1, width, (width as f32).sqrt().recip(), stream));
                None
            }
            ObservationSpace::Symbolic(space) => Some(SymbolEmbedding {
                parts: init::parameter(init::normal(space.parts.iter().sum(), PART_WIDTH, 0.6, stream)),
                mission: MissionEncoder::new(mission, space, 2 * PART_WIDTH, stream),
                cell: Linear::new(PART_WIDTH, CELL_WIDTH, 1.4, stream),
            }),
        };
        Self { symbols, linear, norm: NormRelu::new(width) }
    }

    pub fn forward(&self, observations: &Observations) -> Tensor<2> {
        let Linear { weight, bias, .. } = &self.linear;
        self.norm.forward(match (&self.symbols, observations.space()) {
            (Some(embedding), ObservationSpace::Symbolic(space)) => {
                let (missions, modulate, layer) = view::index(observations, space);
                let pairs = modulate.apply([embedding.parts.val(), embedding.mission.forward(&missions)]);
                layer.apply([embedding.cell.forward(pairs.value), weight.val(), bias.val()]).value
            }
            (_, space) => {
                let numbers =
                    Matrix::new(observations.numbers().to_vec(), observations.rows(), Self::inputs(space));
                self.linear.forward(numbers.into_tensor(&weight.device()))
            }
        })
    }
}
