//! Two arms with the same weights never get a verdict of helps or hurts, however one is measured or damaged.

use std::fs;
use std::path::Path;

use auxrl::{CompareOptions, Comparison, Metric, Verdict, compare, seeds};
use rand::RngExt;
use rand::seq::IndexedRandom;

use crate::support::Sandbox;

/// It learns within these frames, so that where and how it is measured changes its area.
const STUDY: &str = "sweep --env CartPole-v1 --width 8 --core none --lr 0.02 --envs 4 --steps 64 --frames 4096 \
                     --eval-every 512 --eval-spacing 0 --eval-episodes 5 --seeds 6 --out study";
/// Other ways to measure the same training, and the cause that a missing verdict must name.
const MEASUREMENTS: [(&str, Option<&str>); 9] = [
    ("--log-every=256", None),
    ("--eval-every=256", None),
    ("--eval-every=1500", None),
    ("--eval-every=1M", None),
    ("--eval-spacing=1", None),
    ("--score=success", None),
    ("--eval-episodes=1", Some("`eval_episodes`")),
    ("--eval-episodes=50", Some("`eval_episodes`")),
    ("--target-return=30", Some("stopped at a target")),
];
const DAMAGES: [fn(&str, usize) -> Option<String>; 9] = [
    |_, _| None,
    |_, _| Some(String::new()),
    |text, at| Some(text[..at % text.len()].into()),
    |text, at| Some(text.lines().take(at % 9).map(|line| format!("{line}\n")).collect()),
    |text, at| {
        Some(
            text.lines()
                .enumerate()
                .filter(|(row, _)| *row != at % 10)
                .map(|(_, line)| format!("{line}\n"))
                .collect(),
        )
    },
    |text, _| Some(text.replace("eval/", "validation/")),
    |text, _| Some(text.replace("return", "reward")),
    |text, _| Some(text.replace(',', ";")),
    |text, at| {
        Some(
            text.lines()
                .take(1)
                .chain(text.lines().skip(2 + at % 7))
                .map(|line| format!("{line}\n"))
                .collect(),
        )
    },
];

/// By every metric.
fn comparisons(sandbox: &Sandbox, arms: [&str; 2]) -> Vec<Comparison> {
    let paths = arms.map(|arm| sandbox.path(&format!("study/CartPole-v1/{arm}")));
    let by = |metric| {
        compare(&paths, &CompareOptions { metric, threshold: Some(40.0), ..Default::default() }).unwrap()
    };
    let all = Vec::from([Metric::Auc, Metric::Final, Metric::Frames].map(by));
    for comparison in &all {
        let is_decided =
            comparison.arms.iter().any(|arm| matches!(arm.verdict, Some(Verdict::Helps | Verdict::Hurts)));
        assert!(!is_decided, "{comparison}");
    }
    all
}

#[test]
fn the_same_weights_measured_another_way_get_no_verdict_of_helps_or_hurts() {
    let sandbox = Sandbox::new();
    let arms: String =
        MEASUREMENTS.iter().enumerate().map(|(arm, (flag, _))| format!(" --arm {arm}={flag}")).collect();
    sandbox.run(&format!("{STUDY} --arm plain={arms}"));
    for (arm, (flag, cause)) in MEASUREMENTS.into_iter().enumerate() {
        let weights = |arm: &str| sandbox.weights(&format!("study/CartPole-v1/{arm}/seed1"), |_| true);
        assert!(flag.contains("target") || weights(&arm.to_string()) == weights("plain"), "{flag}");
        for comparison in comparisons(&sandbox, ["plain", &arm.to_string()]) {
            match cause {
                Some(cause) => assert!(comparison.conclusions[0].contains(cause), "{comparison}"),
                None => assert_eq!(
                    comparison.arms[1].against_baseline.as_ref().unwrap().test.p,
                    1.0,
                    "{comparison}"
                ),
            }
        }
    }
}

#[test]
fn damaged_files_never_give_a_verdict_of_helps_or_hurts() {
    let sandbox = Sandbox::new();
    sandbox.run(&format!("{STUDY} --arm plain= --arm twin="));
    let mut stream = seeds::stream(0, "damage", &[]);
    for _ in 0..150 {
        let file =
            *["log.csv", "log.csv", "log.csv", "summary.json", "config.toml"].choose(&mut stream).unwrap();
        let damage = DAMAGES.choose(&mut stream).unwrap();
        let at = stream.random_range(0..10_000);
        let last_seed = *[1, 6, 6].choose(&mut stream).unwrap();
        let paths =
            (1..=last_seed).map(|seed| sandbox.path(&format!("study/CartPole-v1/twin/seed{seed}/{file}")));
        let whole: Vec<_> = paths.map(|path| (fs::read_to_string(&path).unwrap(), path)).collect();
        whole.iter().for_each(|(text, path)| replace(path, damage(text, at)));
        if whole.iter().all(|(_, path)| path.with_file_name("config.toml").exists()) {
            comparisons(&sandbox, ["plain", "twin"]);
        }
        whole.into_iter().for_each(|(text, path)| replace(&path, Some(text)));
    }
    for damage in [0, 1, 2, 3, 5].map(|kind| DAMAGES[kind]) {
        let path = sandbox.path("study/CartPole-v1/twin/seed2/log.csv");
        let text = fs::read_to_string(&path).unwrap();
        replace(&path, damage(&text, text.len() / 2 / 9 * 9 + 4));
        let comparison = comparisons(&sandbox, ["plain", "twin"]).remove(0);
        assert!(comparison.arms[1].runs == 5 && comparison.notes[0].contains("twin/seed2"), "{comparison}");
        replace(&path, Some(text));
    }
}

fn replace(path: &Path, text: Option<String>) {
    text.map_or_else(|| fs::remove_file(path), |text| fs::write(path, text)).unwrap();
}
