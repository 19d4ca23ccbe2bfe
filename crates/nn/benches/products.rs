//! Prints the multiply-adds a second that one core reaches in a large layer's product, at best.

use std::hint::black_box;
use std::time::Instant;

use auxrl_nn::{Linear, Precision, init};
use burn::tensor::Device;

fn main() {
    let [rows, inputs, outputs] = [264, 256, 384];
    let stream = &mut auxrl_core::seeds::stream(0, "bench", &[]);
    let layer = Linear { precision: Precision::Auto, ..Linear::new(inputs, outputs, 1.0, stream) };
    let input = init::normal(rows, inputs, 1.0, stream).into_tensor(&Device::flex());
    let seconds = (0..2000).map(|_| {
        let started = Instant::now();
        black_box(layer.forward(input.clone()));
        started.elapsed().as_secs_f64()
    });
    println!("{:.0}", (rows * inputs * outputs) as f64 / seconds.fold(f64::MAX, f64::min));
}
