//! The definition of the heads' loss, in burn's operations. `loss.rs` is its fast path, which a test holds to it.

use auxrl_core::Kind;
use auxrl_nn::Matrix;
use burn::tensor::Tensor;
use burn::tensor::activation::{log_sigmoid, log_softmax, sigmoid};

use crate::{LabelBatch, Predictions};

/// The sum over the heads of the coefficient times the mean loss on the labels that are present.
pub fn plain_loss(predictions: &Predictions, batch: &LabelBatch, coefficients: &[f32]) -> Tensor<1> {
    let device = predictions.outputs.device();
    let frames = batch.rows();
    let table = |values: Vec<f32>, rows: usize| {
        let columns = values.len() / rows;
        Matrix::new(values, rows, columns).into_tensor(&device)
    };
    let mut total = Tensor::zeros([1], &device);
    for (((spec, columns), rows), &coefficient) in
        batch.specs.with_columns().zip(&batch.heads).zip(coefficients)
    {
        let outputs = predictions.outputs.clone().narrow(1, columns.start, columns.len());
        let targets = rows.targets(spec);
        let present = table(targets.iter().map(|target| f32::from(!target.is_nan())).collect(), frames);
        let labels =
            table(targets.iter().map(|&target| if target.is_nan() { 0.0 } else { target }).collect(), frames);
        let losses = match spec.kind {
            Kind::Binary => {
                -(labels.clone() * log_sigmoid(outputs.clone()) + (-labels + 1.0) * log_sigmoid(-outputs))
            }
            Kind::Multiclass(classes) => {
                let log_probs = log_softmax(outputs.reshape([targets.len(), classes]), 1);
                -log_probs.gather(1, labels.reshape([targets.len(), 1]).int()).reshape(present.dims())
            }
            Kind::Continuous01 => (sigmoid(outputs) - labels).square(),
            Kind::Continuous(_) | Kind::Angle => {
                let units = &predictions.units[columns];
                let offsets = table(units.iter().map(|units| units.offset).collect(), 1);
                let scales = table(units.iter().map(|units| units.scale).collect(), 1);
                (outputs - (labels - offsets) / scales).square()
            }
        };
        total = total + (losses * present).sum() * (coefficient / rows.terms(spec).max(1) as f32);
    }
    total
}

#[test]
fn the_fast_path_matches_the_definition() {
    use auxrl_core::{Moments, seeds};
    use burn::tensor::Device;
    use rand::RngExt;

    use crate::{HeadSpecs, SupervisedLossUpdater};

    let specs: HeadSpecs =
        "a:binary=0.5,b:multiclass4=2,c:continuous01,d:continuous2=0.3,e:binary=0,f:binary[2x3]=1,g:multiclass3[4]=1,h:angle[2]=1".parse().unwrap();
    let stream = &mut seeds::stream(0, "test", &[]);
    let mut flat = Vec::new();
    for _ in 0..37 {
        for head in specs.iter() {
            let is_missing = stream.random_bool(0.2);
            flat.extend((0..head.values()).map(|_| match head.kind {
                _ if is_missing || stream.random_bool(0.1) => f32::NAN,
                Kind::Binary => stream.random_range(0..2) as f32,
                Kind::Multiclass(classes) => stream.random_range(0..classes) as f32,
                Kind::Continuous01 => stream.random(),
                Kind::Continuous(_) | Kind::Angle => stream.random_range(50.0..80.0),
            }));
        }
    }
    let batch = LabelBatch::from_flat(&specs, 37, &flat);
    let moments: Vec<Moments> = batch.moments().collect();
    let outputs = auxrl_nn::init::normal(37, specs.outputs(), 2.0, stream);
    let mut updater = SupervisedLossUpdater::new(&specs);
    let [fast, plain] = [true, false].map(|is_fast| {
        let outputs = outputs.clone().into_tensor(&Device::flex().autodiff()).require_grad();
        let predictions = Predictions::standardized(outputs.clone(), &moments);
        let loss = if is_fast {
            updater.loss(&predictions, &batch)
        } else {
            plain_loss(&predictions, &batch, updater.coefficients())
        };
        let gradient = Matrix::of(outputs.grad(&loss.backward()).unwrap());
        [Matrix::of(loss).values(), gradient.values()].concat()
    });
    fast.iter()
        .zip(&plain)
        .for_each(|(fast, plain)| assert!((fast - plain).abs() < 1e-5, "{fast}, not {plain}"));
}
