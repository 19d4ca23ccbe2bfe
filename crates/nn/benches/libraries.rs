//! Times our matrix multiplication, optimiser and weights beside `gemm`, `burn-optim` and `burn-store`, on one thread.

use std::hint::black_box;
use std::time::Instant;

use auxrl_core::seeds;
use auxrl_nn::{Adam, Gradients, Linear, Pace, Precision, Weights, init};
use burn::module::Module;
use burn::optim::{AdamConfig, GradientsParams};
use burn::store::{ModuleSnapshot, SafetensorsStore};
use burn::tensor::{Device, Tensor};

/// The layers of the default network, after its first.
const LAYERS: [[usize; 2]; 3] = [[392, 128], [128, 384], [128, 128]];

/// The median of `work`'s microseconds, each on an input from `prepare`.
fn microseconds<T, R>(mut prepare: impl FnMut() -> T, mut work: impl FnMut(T) -> R) -> f64 {
    let times = (0..1001).map(|_| {
        let input = prepare();
        let started = Instant::now();
        black_box(work(input));
        1e6 * started.elapsed().as_secs_f64()
    });
    let mut times: Vec<f64> = times.collect();
    times.sort_by(f64::total_cmp);
    times[times.len() / 2]
}

fn report(job: &str, library: &str, ours: f64, theirs: f64) {
    println!("| {job} | `{library}` | {ours:.1} | {theirs:.1} | {:.1}× |", theirs / ours);
}

fn matrix_multiplications(layer: &Linear) {
    for (rows, precision) in [(16, Precision::F32), (256, Precision::F32), (256, Precision::Auto)] {
        let [inputs, outputs] = layer.weight.dims();
        let input =
            init::normal(rows, inputs, 1.0, &mut seeds::stream(0, "input", &[])).into_tensor(&Device::flex());
        let layer = Linear { precision, ..layer.clone() };
        let ours = microseconds(|| input.clone(), |input| layer.forward(input));
        // burn's CPU device calls `gemm`. It is spared the bias.
        let theirs = microseconds(|| input.clone(), |input| input.matmul(layer.weight.val()));
        report(&format!("{rows}×{inputs} by {inputs}×{outputs}, {}", precision.name()), "gemm", ours, theirs);
    }
}

fn loss(layers: &[Linear]) -> Tensor<1> {
    let terms = layers.iter().map(|layer| layer.weight.val().square().sum() + layer.bias.val().sum());
    Tensor::cat(terms.collect(), 0).sum()
}

fn optimizer_steps(layers: &Vec<Linear>) {
    let mut adam = Adam::new(1e-5);
    let mut stepped = layers.clone();
    let ours = microseconds(
        || Gradients::of(layers, |layers| loss(layers)),
        |gradients| adam.step(&mut stepped, vec![gradients], |_| Pace::plain(1e-3), 0.5),
    );
    let mut adam = AdamConfig::new().init();
    let tracked = layers.clone().train();
    let theirs = microseconds(
        || GradientsParams::from_grads(loss(&tracked).backward(), &tracked),
        |gradients| adam.step(1e-3, tracked.clone(), gradients),
    );
    report("An Adam step", "burn-optim", ours, theirs);
}

fn snapshots(layers: &Vec<Linear>) {
    let mut loaded = layers.clone();
    let ours = microseconds(
        || (),
        |()| Weights::of(layers).load_into(&mut loaded).expect("the layers are the same"),
    );
    let theirs = microseconds(
        || SafetensorsStore::from_bytes(None),
        |mut store| {
            layers.save_into(&mut store).expect("the store is in memory");
            loaded.load_from(&mut store).expect("the layers are the same")
        },
    );
    report("Taking and loading a snapshot", "burn-store", ours, theirs);
}

fn main() {
    let stream = &mut seeds::stream(0, "bench", &[]);
    let layers = LAYERS.map(|[inputs, outputs]| Linear::new(inputs, outputs, 1.0, stream).valid()).to_vec();
    println!("| Job | Library | auxrl, µs | Library, µs | Lead |\n|---|---|--:|--:|--:|");
    matrix_multiplications(&layers[1]);
    optimizer_steps(&layers);
    snapshots(&layers);
}
