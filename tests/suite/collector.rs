use std::collections::{BTreeMap, HashMap};

use auxrl::aux::{Columns, ExtraInfoCollector, HeadSpecs, LabelSource, Predictions, Timing};
use auxrl::burn::tensor::{Device, Tensor, TensorData};
use auxrl::{Kind, Value};
use ndarray::{Array2, array};

fn collector(heads: &str, steps: usize, envs: usize) -> (ExtraInfoCollector, Predictions) {
    let specs: HeadSpecs = heads.parse().unwrap();
    let zeros = Predictions::new(Tensor::zeros([envs, specs.outputs()], &Device::flex()));
    (ExtraInfoCollector::new(&specs, steps, envs), zeros)
}

fn record_error(heads: &str, labels: &(impl LabelSource + ?Sized)) -> String {
    let (mut collector, predictions) = collector(heads, 4, 2);
    collector.record(3, labels, &predictions).unwrap_err().to_string()
}

#[test]
fn multiclass_predictions_come_back_environment_by_environment() {
    let steps = 3;
    let envs = 2;
    let (mut collector, _) = collector("lit:binary,ahead:multiclass9", steps, envs);
    let output = |env: usize, step: usize, column: usize| (100 * env + 10 * step + column) as f32;
    for step in 0..steps {
        let outputs: Vec<f32> = (0..envs * 10).map(|index| output(index / 10, step, index % 10)).collect();
        let predictions =
            Predictions::new(Tensor::from_data(TensorData::new(outputs, [envs, 10]), &Device::flex()));
        let ahead = array![step as f32, 4.0 + step as f32];
        collector
            .record(step, &Columns::new().with("ahead", &ahead).with("lit", &[0.0, 1.0]), &predictions)
            .unwrap();
    }
    let batch = collector.finish().unwrap();
    let want =
        Array2::from_shape_fn((envs * steps, 9), |(row, class)| output(row / steps, row % steps, class + 1));
    assert_eq!(batch.predictions("ahead").unwrap(), want);
    assert_eq!(batch.labels("ahead").unwrap().column(0), array![0.0, 1.0, 2.0, 4.0, 5.0, 6.0]);
    assert_eq!(batch.select(&[4, 0]).labels("ahead").unwrap().column(0), array![5.0, 0.0]);
}

#[test]
fn names_that_no_head_wants_are_ignored() {
    let (mut collector, predictions) = collector("lit:binary", 1, 2);
    let nested = Value::Map(BTreeMap::from([("lit".to_owned(), Value::from(f32::NAN))]));
    let full = HashMap::from([("lit", true.into()), ("mission", "go home".into()), ("episode", nested)]);
    collector.record(0, &vec![full, HashMap::new()], &predictions).unwrap();
    let batch = collector.finish().unwrap();
    assert_eq!(batch.present("lit").unwrap(), array![true, false]);
    assert_eq!(batch.labels("lit").unwrap()[[0, 0]], 1.0);
}

#[test]
fn a_mask_marks_labels_missing_whatever_they_hold() {
    let (mut collector, predictions) = collector("masked:binary,place:continuous2", 1, 2);
    let place = array![[1.0, 2.0], [3.0, 4.0]];
    let columns = Columns::new().with_mask("masked", &[1.0, f32::NAN], &[true, false]).with("place", &place);
    collector.record(0, &columns, &predictions).unwrap();
    let batch = collector.finish().unwrap();
    assert_eq!(batch.present("masked").unwrap(), array![true, false]);
    assert_eq!(batch.present("place").unwrap(), array![true, true]);
    assert_eq!(batch.labels("place").unwrap(), place);
}

#[test]
fn a_key_that_never_arrives_is_an_error_that_lists_those_seen() {
    let (mut collector, predictions) = collector("near_wal:binary", 1, 1);
    collector.record(0, &vec![HashMap::from([("near_wall", 1), ("room", 2)])], &predictions).unwrap();
    let message = collector.finish().unwrap_err().to_string();
    assert_eq!(
        message,
        "the key `near_wal` never arrived; the keys seen are [near_wall, room]. If it is only rare, mark its head `@rare`"
    );
}

#[test]
fn a_bad_label_names_its_head_environment_and_step() {
    let cases: [(&str, Value, &str); 9] = [
        ("binary", 0.5.into(), "is 0.5, where binary takes 0 or 1"),
        ("multiclass3", 3.into(), "from 0 to 2"),
        ("multiclass3", (-1).into(), "from 0 to 2"),
        ("multiclass3", 1.5.into(), "a whole number"),
        ("continuous01", 1.01.into(), "from 0 to 1"),
        ("continuous", f32::NAN.into(), "is NaN"),
        ("continuous2", vec![1.0, f32::INFINITY].into(), "holds inf"),
        ("continuous2", vec![1.0; 3].into(), "has 3 numbers"),
        ("binary", "yes".into(), "is text"),
    ];
    for (kind, value, problem) in cases {
        let message =
            record_error(&format!("x:{kind}"), &vec![HashMap::new(), HashMap::from([("x", value)])]);
        assert!(message.contains("`x` in environment 1 at step 3") && message.contains(problem), "{message}");
    }
    assert!(
        record_error("x:binary", &Columns::new().with("x", &[0.0; 3])).contains("for 3 environments, not 2")
    );
}

#[test]
fn a_forgotten_call_is_an_error() {
    let (mut collector, predictions) = collector("x:binary@next", 2, 1);
    let labels = Columns::new().with("x", &[1.0]);
    collector.record(0, &labels, &predictions).unwrap();
    assert_eq!(collector.finish().unwrap_err().to_string(), "`record_after` was not called for step 0");
    collector.record_after(0, &labels).unwrap();
    assert_eq!(collector.finish().unwrap_err().to_string(), "`record` was not called for step 1");
    assert!(collector.record(2, &labels, &predictions).is_err());
}

#[test]
fn heads_are_read_as_people_type_them() {
    let specs: HeadSpecs = " a : Binary , a:multiclass3 @NEXT = 5e-1,, b:continuous2=0,".parse().unwrap();
    let read: Vec<_> =
        specs.iter().map(|head| (specs.key(head), head.kind, head.timing, head.weight.first)).collect();
    let want = [
        ("a".to_owned(), Kind::Binary, Timing::Now, 1.0),
        ("a@next".to_owned(), Kind::Multiclass(3), Timing::Next, 0.5),
        ("b".to_owned(), Kind::Continuous(2), Timing::Now, 0.0),
    ];
    assert_eq!(read, want);
    assert!("a".parse::<HeadSpecs>().unwrap_err().to_string().contains("needs a kind"));
}
