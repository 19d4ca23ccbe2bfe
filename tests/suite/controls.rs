//! Detached and shuffled heads, weights that move, and the diagnostics of gradients.

use std::collections::HashMap;

use auxrl::aux::{ExtraInfoCollector, HeadSpecs, Value};

use crate::support::{Sandbox, assert_near};

fn mean(points: &[(i64, f32)]) -> f32 {
    points.iter().map(|point| point.1).sum::<f32>() / points.len() as f32
}

#[test]
fn a_detached_head_learns_and_changes_nothing_else() {
    let sandbox = Sandbox::new();
    // The tight limit makes every step depend on the gradient's norm.
    let flags = "--frames 20k --max-grad-norm 0.01 --shards 2 --log-every 1";
    sandbox.train(&format!("{flags} --aux see_obj --out without"));
    sandbox.train(&format!("{flags} --aux in_front_of_what@detached=50,see_obj --out with"));
    let others = |run| sandbox.weights(run, |name| !name.contains("in_front_of_what"));
    assert_eq!(others("with"), others("without"));
    let log = sandbox.log("with");
    assert_eq!(log["ppo/grad_norm"], sandbox.log("without")["ppo/grad_norm"]);
    let loss = &log["aux/in_front_of_what/loss"];
    assert!(mean(&loss[loss.len() - 10..]) < 0.6 * loss[0].1);
}

#[test]
fn shuffled_labels_keep_their_shares_and_their_gaps() {
    let specs: HeadSpecs = "x:continuous2,x:continuous2@shuffled".parse().unwrap();
    let mut collector = ExtraInfoCollector::new(&specs, 1, 60);
    let label = |env: usize| {
        if env.is_multiple_of(3) { Value::Missing } else { vec![env as f32, -(env as f32)].into() }
    };
    let labels: Vec<_> = (0..60).map(|env| HashMap::from([("x", label(env))])).collect();
    let deals = [0, 1].map(|_| {
        collector.record_labels(0, &labels).unwrap();
        let batch = collector.finish().unwrap();
        assert_eq!(batch.present("x@shuffled"), batch.present("x"));
        let [real, dealt] = ["x", "x@shuffled"].map(|head| {
            let rows = batch.labels(head).unwrap();
            assert!(rows.rows().into_iter().all(|row| row[0] == -row[1]));
            rows.column(0).iter().map(|&value| value as usize).collect::<Vec<_>>()
        });
        let mut sorted = [real.clone(), dealt.clone()];
        sorted.iter_mut().for_each(|values| values.sort_unstable());
        assert!(sorted[0] == sorted[1] && real != dealt);
        dealt
    });
    assert_ne!(deals[0], deals[1]);
}

#[test]
fn a_shuffled_head_learns_no_more_than_the_commonest_class() {
    let sandbox = Sandbox::new();
    sandbox.train("--frames 60k --log-every 1 --aux in_front_of_what,in_front_of_what@shuffled --out run");
    let log = sandbox.log("run");
    let gain = |head: &str| {
        let late = |figure: &str| mean(&log[&format!("aux/{head}/{figure}")][400..]);
        late("accuracy") - late("commonest_share")
    };
    assert!(gain("in_front_of_what") > 0.15 && gain("in_front_of_what@shuffled") < 0.005);
}

#[test]
fn a_weight_follows_its_schedule_and_then_trains_nothing() {
    let sandbox = Sandbox::new();
    sandbox.train("--frames 1024 --log-every 1 --aux see_obj=2..0/0.5 --out run");
    let log = sandbox.log("run");
    let coefficients: Vec<f32> = log["aux/see_obj/coefficient"].iter().map(|point| point.1).collect();
    assert_eq!(coefficients, [2.0, 1.5, 1.0, 0.5, 0.0, 0.0, 0.0, 0.0]);
    for (row, &coefficient) in coefficients.iter().enumerate() {
        let want = coefficient * log["aux/see_obj/loss"][row].1;
        assert_near(log["aux/supervised_loss"][row].1.into(), want.into(), "the weighted loss");
        assert_eq!(log["aux/see_obj/grad_norm"][row].1 == 0.0, coefficient == 0.0);
    }
}

#[test]
fn diagnostics_come_with_log_entries_and_change_nothing() {
    let sandbox = Sandbox::new();
    let flags =
        "--env BabyAI-GoToLocalS6N3-v0 --envs 16 --steps 8 --minibatches 1 --eval-episodes 5 --frames 1280";
    let train = |rest: &str| sandbox.run(&format!("train {flags} {rest}"));
    train("--aux see_obj=0.5,steps_to_go:continuous --log-every 1 --out often");
    train("--aux see_obj=0.5,steps_to_go:continuous --out rarely");
    assert_eq!(sandbox.read("often/weights.safetensors"), sandbox.read("rarely/weights.safetensors"));
    let log = sandbox.log("often");
    assert_eq!(
        [log["aux/see_obj/grad_cosine"].len(), sandbox.log("rarely")["aux/see_obj/grad_cosine"].len()],
        [5, 1]
    );
    let last = |tag: &str| f64::from(log[tag].last().unwrap().1);
    assert_near(
        last("aux/see_obj/grad_share"),
        last("aux/see_obj/grad_norm") / last("ppo/shared_grad_norm"),
        "the share",
    );
}

#[test]
fn mistaken_controls_and_weights_are_named() {
    let sandbox = Sandbox::new();
    for (heads, cause) in [
        ("see_obj@detach", "@detached"),
        ("see_obj@shuffled@shuffled", "cannot read the head"),
        ("see_obj=1..-1", "a schedule such as"),
        ("see_obj@shuffled,see_obj@SHUFFLED=2", "given twice"),
    ] {
        sandbox.refuses(&format!("train --env BabyAI-GoToLocal-v0 --aux {heads}"), cause);
    }
}
