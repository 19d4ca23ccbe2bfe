//! A convolution of burn's as the encoder, under auxrl's GRU: `cargo run --release --example own_encoder`.

use std::path::PathBuf;

use auxrl::burn::module::Module;
use auxrl::burn::nn::conv::{Conv2d, Conv2dConfig};
use auxrl::burn::tensor::activation::relu;
use auxrl::burn::tensor::{Device, Tensor, TensorData};
use auxrl::envs::SPACE;
use auxrl::{Config, CoreKind, Experiment, ObservationEncoder, Observations, PartContext, Summary, burn};

/// The view is 7×7, and each of its cells is one of these types of object.
const SIDE: usize = SPACE.shape[0];
const TYPES: usize = SPACE.parts[0];
const CHANNELS: usize = 8;

#[derive(Module, Debug)]
struct Convolution {
    layer: Conv2d,
}

impl Convolution {
    fn new(context: &PartContext) -> Self {
        Self { layer: Conv2dConfig::new([TYPES, CHANNELS], [3, 3]).with_stride([2, 2]).init(&context.device) }
    }
}

impl ObservationEncoder for Convolution {
    fn outputs(&self) -> usize {
        CHANNELS * 3 * 3
    }

    fn forward(&self, observations: &Observations, device: &Device) -> Tensor<2> {
        let frames = observations.rows();
        let mut one_hot = vec![0.0_f32; frames * TYPES * SIDE * SIDE];
        for (frame, symbols) in observations.symbol_rows().enumerate() {
            for (cell, &code) in symbols[..SIDE * SIDE].iter().enumerate() {
                let [object_type, _color, _state] = SPACE.decode(code);
                one_hot[(frame * TYPES + object_type) * SIDE * SIDE + cell] = 1.0;
            }
        }
        let images = Tensor::from_data(TensorData::new(one_hot, [frames, TYPES, SIDE, SIDE]), device);
        relu(self.layer.forward(images)).flatten(1, 3)
    }
}

pub fn train(out: Option<PathBuf>) -> anyhow::Result<Summary> {
    let experiment =
        Experiment::level("MiniGrid-Empty-Random-6x6-v0")?.with_encoder("convolution", Convolution::new);
    experiment.train(&Config {
        out,
        core: CoreKind::Gru,
        width: 64,
        target_success: Some(0.95),
        eval_episodes: 100,
        eval_every: 20_000,
        ..Config::default()
    })
}

fn main() -> anyhow::Result<()> {
    let summary = train(None)?;
    println!("Success {:.0}% after {} frames", 100.0 * summary.success, summary.frames);
    Ok(())
}
