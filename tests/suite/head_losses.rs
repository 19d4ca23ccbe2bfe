use std::collections::HashMap;

use auxrl::Value;
use auxrl::aux::{ExtraInfoCollector, HeadSpecs, Heads, LabelBatch, Predictions, SupervisedLossUpdater};
use auxrl::burn::tensor::{Device, Tensor, TensorData};
use auxrl::nn::Matrix;
use serde::Deserialize;

use crate::support::assert_near;

fn tensor(rows: &[Vec<f32>]) -> Tensor<2> {
    Tensor::from_data(TensorData::new(rows.concat(), [rows.len(), rows[0].len()]), &Device::flex().autodiff())
}

/// One step of as many environments as each head has labels.
fn batch(specs: &HeadSpecs, labels: &[Vec<Value>], predictions: &Predictions) -> LabelBatch {
    let info = |env: usize| {
        specs.iter().zip(labels).map(|(head, labels)| (head.name.as_str(), labels[env].clone())).collect()
    };
    let infos: Vec<HashMap<&str, Value>> = (0..labels[0].len()).map(info).collect();
    let mut collector = ExtraInfoCollector::new(specs, 1, infos.len());
    collector.record(0, &infos, predictions).unwrap();
    collector.finish().unwrap()
}

/// The loss, its gradient and the metrics.
fn evaluate(heads: &str, outputs: &[Vec<f32>], labels: &[Vec<Value>]) -> (f64, Matrix, auxrl::aux::Metrics) {
    let specs = heads.parse().unwrap();
    let outputs = tensor(outputs).require_grad();
    let mut updater = SupervisedLossUpdater::new(&specs);
    let predictions = Predictions::new(outputs.clone());
    let loss = updater.loss(&predictions, &batch(&specs, labels, &predictions));
    let gradient = Matrix::of(outputs.grad(&loss.backward()).unwrap());
    (loss.into_scalar(), gradient, updater.take_metrics())
}

#[derive(Deserialize)]
struct Case {
    heads: Vec<HeadCase>,
    #[serde(flatten)]
    totals: HashMap<String, Option<f64>>,
}

#[derive(Deserialize)]
struct HeadCase {
    name: String,
    kind: String,
    coefficient: f32,
    outputs: Vec<Vec<f32>>,
    labels: Vec<f32>,
    gradient: Vec<Vec<f32>>,
}

#[test]
fn losses_gradients_and_totals_are_babyais() {
    let cases: Vec<Case> = serde_json::from_str(include_str!("../data/supervised_loss_cases.json")).unwrap();
    assert_eq!(cases.len(), 4);
    for Case { heads, totals } in cases {
        let side_by_side = |part: fn(&HeadCase) -> &Vec<Vec<f32>>| -> Vec<Vec<f32>> {
            (0..heads[0].labels.len())
                .map(|row| heads.iter().flat_map(|head| part(head)[row].clone()).collect())
                .collect()
        };
        let specs: Vec<String> =
            heads.iter().map(|head| format!("{}:{}={}", head.name, head.kind, head.coefficient)).collect();
        let labels: Vec<Vec<Value>> =
            heads.iter().map(|head| head.labels.iter().map(|&label| label.into()).collect()).collect();
        let (loss, gradient, metrics) =
            evaluate(&specs.join(","), &side_by_side(|head| &head.outputs), &labels);
        assert_near(loss, totals["supervised_loss"].unwrap(), "loss");
        for (&got, want) in gradient.values().iter().zip(side_by_side(|head| &head.gradient).concat()) {
            assert_near(got.into(), want.into(), "gradient");
        }
        for (name, want) in totals {
            let got = metrics.get(&format!("aux/{name}"));
            assert_eq!(got.is_some(), want.is_some(), "{name}");
            assert_near(got.copied().unwrap_or_default(), want.unwrap_or_default(), &name);
        }
    }
}

#[test]
fn a_missing_label_is_left_out() {
    let outputs = [vec![0.0], vec![3.0]];
    let (loss, gradient, metrics) = evaluate("x:binary", &outputs, &[vec![1.into(), Value::Missing]]);
    assert_near(loss, std::f64::consts::LN_2, "loss");
    assert_eq!((gradient.values(), metrics["aux/x/prevalence"]), ([-0.5, 0.0].as_slice(), 1.0));

    let (loss, gradient, metrics) = evaluate("x:binary", &outputs, &[vec![Value::Missing; 2]]);
    assert_eq!((loss, gradient.values(), metrics.len()), (0.0, [0.0, 0.0].as_slice(), 0));
}

#[test]
fn each_kind_has_its_own_metrics() {
    let outputs = [[1.0, 9.0, 0.0, 1.0], [1.0, 9.0, 0.0, 2.0], [-1.0, 9.0, 0.0, 3.0], [-1.0, 0.0, 9.0, 6.0]]
        .map(Vec::from);
    let labels = [[1, 1, 1, 0], [0, 1, 1, 1], [1, 2, 3, 4]].map(|labels| labels.map(Value::from).into());
    let (_, _, metrics) = evaluate("b:binary,m:multiclass2,c:continuous", &outputs, &labels);
    let want = [
        ("b/accuracy", 0.75),
        ("b/balanced_accuracy", (2.0 / 3.0 + 1.0) / 2.0),
        ("b/prevalence", 0.75),
        ("m/accuracy", 0.5),
        ("m/commonest_share", 0.75),
        ("c/l2", 1.0),
        ("c/r2", 1.0 - 1.0 / 1.25),
    ];
    want.iter().for_each(|(tag, want)| assert_near(metrics[&format!("aux/{tag}")], *want, tag));
    assert_eq!(
        metrics.len(),
        want.len() + 3 * 3 + 4,
        "the rest are each head's loss, skill and coefficient, and four totals"
    );
}

#[test]
fn metrics_cover_the_whole_update_and_shards_add_up() {
    let specs: HeadSpecs = "x:continuous=2".parse().unwrap();
    let zeros = |rows: usize| Predictions::new(tensor(&vec![vec![0.0]; rows]));
    let batch = batch(&specs, &[vec![1.into(), 2.into(), Value::Missing, 4.into()]], &zeros(4));
    let mut first = SupervisedLossUpdater::new(&specs);
    let mut second = SupervisedLossUpdater::new(&specs);
    let rows = [0, 1, 2, 3];
    let loss = first.loss(&zeros(2), &batch.select_shard(&rows, 0..2))
        + second.loss(&zeros(2), &batch.select_shard(&rows, 2..4));
    assert_near(loss.into_scalar(), 2.0 * (1.0 + 4.0 + 16.0) / 3.0, "loss");
    first.merge(&second);
    first.loss(&zeros(1), &batch.select(&[1]));
    assert_near(first.take_metrics()["aux/x/l2"], (1.0 + 4.0 + 16.0 + 4.0) / 4.0, "l2");
    assert!(first.take_metrics().is_empty());
}

#[test]
fn a_continuous_head_learns_in_standard_units_and_reports_in_the_labels() {
    let specs: HeadSpecs = "x:continuous".parse().unwrap();
    let mut heads = Heads::new(&specs, 1, 0);
    let mut updater = SupervisedLossUpdater::new(&specs);
    // With no bias, features of zero give outputs of zero.
    let predict = |heads: &Heads| heads.forward(tensor(&[vec![0.0], vec![0.0]]));
    let labels = [vec![900.into(), 1100.into()]];
    heads.adapt(&batch(&specs, &labels, &predict(&heads)));
    let batch = batch(&specs, &labels, &predict(&heads));
    assert_eq!(batch.predictions("x").unwrap()[[0, 0]], 1000.0);
    assert_near(updater.loss(&predict(&heads), &batch).into_scalar(), 1.0, "loss");
    let metrics = updater.take_metrics();
    assert_eq!((metrics["aux/x/l2"], metrics["aux/x/r2"]), (10_000.0, 0.0));
}

#[test]
fn skill_is_the_share_of_the_priors_loss_that_a_head_saves() {
    let outputs = [[3.0_f32.ln(), 1.0], [-(3.0_f32.ln()), 2.0]].map(Vec::from);
    let labels = [[1, 0], [0, 4]].map(|labels| labels.map(Value::from).into());
    let (_, _, metrics) = evaluate("b:binary,c:continuous", &outputs, &labels);
    assert_near(metrics["aux/b/skill"], 1.0 - 0.75_f64.ln() / 0.5_f64.ln(), "a flag's skill");
    assert_near(metrics["aux/c/skill"], 1.0 - 2.5 / 4.0, "a number's skill");
}

#[test]
fn a_collectors_user_gets_automatic_weights() {
    use auxrl::burn::module::Module;
    use auxrl::nn::{Adam, Gradients, Pace};

    // The first feature is a faint sign of `hard`. The main loss pulls on the second.
    let specs: HeadSpecs = "hard:binary,constant:binary".parse().unwrap();
    let hard = |row: usize| row.is_multiple_of(2);
    let features: Vec<Vec<f32>> = (0..64).map(|row| vec![if hard(row) { 0.1 } else { -0.1 }, 1.0]).collect();
    let labels = [(0..64).map(|row| hard(row).into()).collect(), vec![0.into(); 64]];
    let mut heads = Heads::new(&specs, 2, 0).valid();
    let mut updater = SupervisedLossUpdater::new(&specs);
    let mut adam = Adam::new(1e-8);
    let mut sizes = Vec::new();
    for _ in 0..20 {
        let batch = batch(&specs, &labels, &heads.forward(tensor(&features)));
        heads.adapt(&batch);
        let leaf = tensor(&features).require_grad();
        let loss = updater.loss(&heads.forward(leaf.clone()), &batch)
            + updater.watch(leaf.clone()).narrow(1, 1, 1).mean();
        sizes.push(Matrix::of(leaf.grad(&loss.backward()).unwrap()).values()[0].abs());
        let gradients =
            Gradients::of(&heads, |heads| updater.loss(&heads.forward(tensor(&features)), &batch));
        adam.step(&mut heads, vec![gradients], |_| Pace::plain(0.1), f32::MAX).unwrap();
    }
    let metrics = updater.take_metrics();
    assert!(sizes[0] == 0.0 && sizes[19] > 0.0, "{sizes:?}");
    assert!(
        metrics["aux/hard/coefficient"] > 0.3 && !metrics.contains_key("aux/constant/skill"),
        "{metrics:?}"
    );
}
