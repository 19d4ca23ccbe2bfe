//! From observations to one row of numbers for each frame.

use auxrl_core::ObservationSpace;
use auxrl_core::seeds::Stream;
use burn::module::{Module, Param};
use burn::tensor::Tensor;

use crate::fused::Fused;
use crate::last_action::LastAction;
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
        let NetworkConfig { width, mission, .. } = *config;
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
                object_gain: config.object_gain,
                cell: Linear::new(PART_WIDTH, CELL_WIDTH, 1.4, stream),
            }),
        };
        // The last action is a memory of one step, so a network without memory goes without it.
        let last_action = (config.last_action && config.core != CoreKind::None)
            .then(|| LastAction::new(actions, width, stream));
        Self { symbols, linear, last_action, norm: NormRelu::new(width) }
    }

    pub fn forward(&self, Sequences { observations, last_actions, .. }: Sequences) -> Tensor<2> {
        let Linear { weight, bias, .. } = &self.linear;
        let sums = match (&self.symbols, observations.space()) {
            (Some(embedding), ObservationSpace::Symbolic(space)) => {
                let (missions, modulate, layer) = view::index(observations, space, embedding.object_gain);
                let pairs = modulate.apply([embedding.parts.val(), embedding.mission.forward(&missions)]);
                layer.apply([embedding.cell.forward(pairs.value), weight.val(), bias.val()]).value
            }
            (_, space) => {
                let numbers =
                    Matrix::new(observations.numbers().to_vec(), observations.rows(), Self::inputs(space));
                self.linear.forward(numbers.into_tensor(&weight.device()))
            }
        };
        self.norm.forward(match &self.last_action {
            Some(embedding) => embedding.add_to(sums, last_actions),
            None => sums,
        })
    }
}
