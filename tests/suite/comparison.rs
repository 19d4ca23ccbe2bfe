//! `compare`, on runs whose logs are made up so that the results can be worked out by hand.

use auxrl::Config;
use serde_json::{Value, json};

use crate::support::{SMALL, Sandbox};

/// A run of 1,024 frames with a validation every 256, after one of 0 at frame 0. It is unfinished if it has fewer than four.
fn run(sandbox: &Sandbox, path: &str, change: impl Fn(&mut Config), successes: &[f64]) {
    let mut config = Config { env: "Level".into(), envs: 16, frames: Some(1024), ..Config::default() };
    change(&mut config);
    std::fs::create_dir_all(sandbox.path(path)).unwrap();
    sandbox.write(&format!("{path}/config.toml"), config.to_toml());
    let rows = (1..).zip(successes).map(|(row, success)| format!("{},{success},1\n", 256 * row));
    sandbox.write(
        &format!("{path}/log.csv"),
        format!("frames,eval/success_rate,time/fps\n0,0,\n{}", rows.collect::<String>()),
    );
    let frames = 256 * successes.len() as u64;
    let last = successes[successes.len() - 1];
    if Some(frames) == config.frames || config.target_success.is_some_and(|target| last >= target) {
        let summary = json!({"format": 1, "frames": frames, "episodes": 1, "success": last, "return": 0, "levels": {},
                             "parameters": 1, "seconds": 1, "fps": 1});
        sandbox.write(&format!("{path}/summary.json"), summary.to_string());
    }
}

/// Five seeds of each arm. With the head, seeds 1 to 3 are solved at 768 frames and the others never.
fn two_arms() -> Sandbox {
    let sandbox = Sandbox::new();
    for seed in 1..=5 {
        let low = seed as f64 / 100.0;
        let top = if seed <= 3 { 1.0 } else { 0.9 };
        run(&sandbox, &format!("runs/plain{seed}"), |config| config.seed = seed, &[0.0, low, low, 2.0 * low]);
        let head = |config: &mut Config| {
            (config.seed, config.aux) = (seed, if seed == 2 { " x = Auto" } else { "x" }.into())
        };
        run(&sandbox, &format!("runs/head{seed}"), head, &[0.5, 0.5, top, top]);
    }
    sandbox
}

fn compare(sandbox: &Sandbox, arguments: &str) -> Value {
    serde_json::from_str(&sandbox.run(&format!("compare --json {arguments}"))).unwrap()
}

fn assert_is(value: &Value, want: f64) {
    assert!((value.as_f64().unwrap() - want).abs() < 1e-12, "{value}, not {want}");
}

#[test]
fn runs_are_grouped_by_their_settings_and_unsolved_seeds_are_kept() {
    let sandbox = two_arms();
    let result = compare(&sandbox, "runs");
    let plain = &result["arms"][0];
    let head = &result["arms"][1];
    assert_eq!(json!([plain["name"], plain["runs"], plain["verdict"]]), json!(["no heads", 5, null]));
    assert_eq!(
        json!([head["name"], head["runs"], head["verdict"], head["solved"], head["median_frames"]]),
        json!(["x", 5, "helps", 3, 768.0])
    );
    assert_is(&plain["auc"]["value"], 0.03 * 3.0 / 4.0);
    assert_is(&head["final_success"]["value"], 2.9 / 3.0);
    assert_is(
        &head["against_baseline"]["frames_ratio"]["value"],
        (3.0 * 768.0 + 2.0 * 1024.0) / (5.0 * 1024.0),
    );
    assert_is(&head["against_baseline"]["p"], 2.0 / 252.0);
    let areas = (3.0 * 2.5 + 2.0 * 2.35) / 4.0 / 5.0;
    assert_is(&head["against_baseline"]["auc_difference"]["value"], areas - 0.03 * 3.0 / 4.0);
    assert_eq!(result["notes"], json!([]));

    let text = sandbox.run("compare runs");
    assert!(
        text.contains("3 of 5 solved")
            && text
                .lines()
                .last()
                .unwrap()
                .starts_with("x helps, against no heads: the mean area under the curve differs by +0.588"),
        "{text}"
    );
    assert_eq!(compare(&sandbox, "runs --baseline x")["arms"][1]["verdict"], "hurts");
    assert_eq!(compare(&sandbox, "runs/head1 runs")["arms"][0]["name"], "x");
    // Three of five against none of five is what one deal in six gives.
    let by_frames = &compare(&sandbox, "runs --metric frames")["arms"][1];
    assert_is(&by_frames["against_baseline"]["p"], 1.0 / 6.0);
    assert_eq!(by_frames["verdict"], "unclear");
}

#[test]
fn odd_runs_are_handled_and_named() {
    let sandbox = two_arms();
    let seed = |seed: u64| move |config: &mut Config| config.seed = seed;
    run(&sandbox, "runs/unfinished", seed(6), &[0.0, 0.0]);
    run(&sandbox, "runs/repeat", seed(1), &[0.0, 0.01, 0.01, 0.02]);
    run(&sandbox, "runs/damaged", seed(7), &[0.0, f64::NAN]);
    run(&sandbox, "runs/early", |config| (config.seed, config.target_success) = (8, Some(0.8)), &[0.8]);
    run(&sandbox, "runs/longer", |config| config.frames = Some(1536), &[0.0, 0.0, 0.0, 0.4, 1.0, 1.0]);
    let log = sandbox.text("runs/head4/log.csv");
    sandbox.write("runs/head4/log.csv", &log[..log.len() - 5]);
    sandbox.write("runs/head5/log.csv", format!("\u{feff}{}", log.replace('\n', "\r\n").trim_end()));

    let result = compare(&sandbox, "runs");
    let notes: Vec<&str> =
        result["notes"].as_array().unwrap().iter().map(|note| note.as_str().unwrap()).collect();
    let due = [
        ("unfinished", "Left out, unfinished"),
        ("repeat", "same seed"),
        ("damaged", "NaN for eval/success_rate"),
        ("early", "at its target"),
        ("longer", "Longer than"),
        ("head4", "torn"),
    ];
    for (run, what) in due {
        assert!(
            notes.iter().any(|note| note.contains(what) && note.contains(&format!("runs/{run}"))),
            "{run}: {notes:?}"
        );
    }
    assert_eq!(notes.len(), due.len());
    let arm = |name: &str| result["arms"].as_array().unwrap().iter().find(|arm| arm["name"] == name).unwrap();
    assert_is(&arm("no heads frames=1024")["seeds"][5]["auc"], 0.8 * 3.5 / 4.0);
    assert_is(&arm("no heads frames=1536")["final_success"]["value"], 0.4);
    assert_eq!([&arm("no heads frames=1024")["runs"], &arm("x")["runs"]], [6, 5]);
    assert_is(&arm("x")["seeds"][3]["auc"], (0.5 + 0.5 + 0.9 + 0.45) / 4.0);
}

#[test]
fn an_arm_of_unfinished_runs_is_compared_as_far_as_all_have_come() {
    let sandbox = two_arms();
    for (seed, successes) in [(1, &[0.1, 0.2, 0.3][..]), (2, &[0.1, 0.4])] {
        run(
            &sandbox,
            &format!("runs/stopped{seed}"),
            |config| (config.seed, config.aux) = (seed, "y".into()),
            successes,
        );
    }
    let result = compare(&sandbox, "runs");
    assert_eq!(json!([result["levels"][0]["frames"], result["arms"][2]["runs"]]), json!([512.0, 2]));
    assert_is(&result["arms"][2]["final_success"]["value"], 0.3);
}

#[test]
fn heads_that_were_only_typed_differently_are_one_arm() {
    let arms = |env: &str| {
        let sandbox = Sandbox::new();
        for (seed, aux) in (1..).zip(["", "see_obj@next@shuffled=0.5", "See_Obj @Shuffled @NEXT = 5E-1"]) {
            let change =
                |config: &mut Config| (config.env, config.seed, config.aux) = (env.into(), seed, aux.into());
            run(&sandbox, &format!("runs/{seed}"), change, &[0.0; 4]);
        }
        let result = compare(&sandbox, "runs");
        json!(
            result["arms"].as_array().unwrap()[1..]
                .iter()
                .map(|arm| [&arm["name"], &arm["runs"]])
                .collect::<Vec<_>>()
        )
    };
    assert_eq!(arms("BabyAI-GoToLocal-v0"), json!([["see_obj@next@shuffled=0.5", 2]]));
    // These can be two keys of a user's `info`.
    assert_eq!(
        arms("gym:Own-v0"),
        json!([["see_obj@next@shuffled=0.5", 1], ["See_Obj@next@shuffled=0.5", 1]])
    );
}

#[test]
fn fewer_than_five_seeds_get_no_verdict() {
    let sandbox = two_arms();
    std::fs::remove_dir_all(sandbox.path("runs/plain3")).unwrap();
    assert_eq!(compare(&sandbox, "runs")["arms"][1]["verdict"], Value::Null);
    assert!(sandbox.run("compare runs").ends_with("and no heads has 4.\n"));
}

#[test]
fn levels_are_strata_and_their_own_defaults_split_no_arm() {
    let sandbox = two_arms();
    for (seed, aux) in (1..=5).flat_map(|seed| [(seed, ""), (seed, "x")]) {
        let change = |config: &mut Config| {
            (config.env, config.frames, config.seed, config.aux) =
                ("Short".into(), Some(512), seed, aux.into())
        };
        run(&sandbox, &format!("runs/short{aux}{seed}"), change, &[0.5, 0.5]);
    }
    run(&sandbox, "runs/lone", |config| config.env = "Lone".into(), &[0.0; 4]);
    let result = compare(&sandbox, "runs");
    assert_eq!(
        result["levels"],
        json!([{"name": "Level", "frames": 1024.0}, {"name": "Short", "frames": 512.0}])
    );
    assert_eq!([&result["arms"][0]["runs"], &result["arms"][1]["runs"]], [10, 10]);
    assert_is(&result["arms"][1]["against_baseline"]["probability_of_improvement"]["value"], 0.75);
    assert!(result["notes"][0].as_str().unwrap().contains("Lone (none of x)"));
}

#[test]
fn names_stay_text_in_the_page_the_figures_and_the_sheets() {
    let sandbox = Sandbox::new();
    let names = ["<script>alert(1)</script>", "=1+1", "é, \"q\" & 'r'"];
    let mut sweep = sandbox.command(&format!("sweep {SMALL} --frames 256 --seeds 2 --out study"));
    sweep.args(names.map(|name| format!("--arm={name}=--aux see_obj")));
    assert!(sweep.output().unwrap().status.success());
    assert_eq!(
        compare(&sandbox, "study")["arms"]
            .as_array()
            .unwrap()
            .iter()
            .map(|arm| arm["name"].clone())
            .collect::<Vec<_>>(),
        names
    );
    for file in
        ["report.html", "BabyAI-GoToLocalS6N3-v0_success.svg", "BabyAI-GoToLocalS6N3-v0_see_obj_accuracy.svg"]
    {
        let text = sandbox.text(&format!("study/report/{file}"));
        assert!(
            !text.contains("<script")
                && text.contains("&lt;script&gt;alert(1)")
                && text.contains("é, &quot;q&quot; &amp; "),
            "{file}"
        );
    }
    for sheet in ["arms", "runs", "curves"] {
        let mut reader = csv::Reader::from_path(sandbox.path(&format!("study/report/{sheet}.csv"))).unwrap();
        let mut arms: Vec<String> = reader.records().map(|row| row.unwrap()[0].into()).collect();
        arms.dedup();
        assert_eq!(arms[..3], [names[0], "'=1+1", names[2]], "{sheet}");
    }
}

#[test]
fn a_report_has_each_arms_curve_and_replaces_only_a_report() {
    let sandbox = two_arms();
    sandbox.run("compare runs");
    let names = || Vec::from_iter(sandbox.files("runs/report/tensorboard/Level/x").into_keys());
    let first = names();
    sandbox.run("compare runs");
    // A running TensorBoard goes on only to a file with a later name.
    assert!(names().len() == 2 && names()[0] == first[0]);
    assert!(sandbox.read(&format!("runs/report/tensorboard/Level/x/{}", first[0])).is_empty());
    let curve = &sandbox.events("runs/report/tensorboard/Level/x")["eval/success_rate"];
    assert_eq!(
        curve,
        &[(0, 0.0), (256, 0.5), (512, 0.5), (768, 2.9 / 3.0), (1024, 2.9 / 3.0)]
            .map(|(frames, value): (i64, f64)| (frames, value as f32))
    );
    sandbox.write("runs/report/notes.txt", "mine");
    sandbox.run("compare runs/plain1 --out runs/report");
    assert!(
        sandbox.files("runs/report/tensorboard/Level/x").is_empty()
            && sandbox.text("runs/report/notes.txt") == "mine"
    );

    sandbox.write("runs.csv", "mine");
    sandbox.refuses("compare runs --out .", "not part of an earlier report");
    assert!(sandbox.text("runs.csv") == "mine" && !sandbox.path("report.html").exists());
    for (arguments, cause) in [
        ("nowhere", "not a directory"),
        ("runs/report", "holds no run"),
        ("runs --baseline y", "no arm `y`"),
        ("runs --threshold 99", "threshold"),
    ] {
        sandbox.refuses(&format!("compare {arguments}"), cause);
    }
}

/// Adds returns to a run's log, as this multiple of its successes, and makes them its score.
fn as_returns(sandbox: &Sandbox, path: &str, factor: f64) {
    let rows = sandbox.log(path)["eval/success_rate"].clone();
    let rows =
        rows.iter().map(|(frames, success)| format!("{frames},0,{}\n", 0.0 + factor * f64::from(*success)));
    sandbox.write(
        &format!("{path}/log.csv"),
        format!("frames,eval/success_rate,eval/return\n{}", rows.collect::<String>()),
    );
    let config = sandbox.text(&format!("{path}/config.toml"));
    sandbox
        .write(&format!("{path}/config.toml"), config.replace("score = \"success\"", "score = \"return\""));
}

#[test]
fn levels_with_different_scores_are_pooled_on_one_scale_in_any_order() {
    let sandbox = Sandbox::new();
    for (seed, aux) in (1..=5).flat_map(|seed| [(seed, ""), (seed, "x")]) {
        let on = |env: &'static str| {
            move |config: &mut Config| (config.env, config.seed, config.aux) = (env.into(), seed, aux.into())
        };
        run(&sandbox, &format!("grid/{aux}{seed}"), on("Grid"), &[if aux == "x" { 0.75 } else { 0.25 }; 4]);
        // Returns of -1000 without the head, and -750 with it. Both start at 0.
        run(&sandbox, &format!("swing/{aux}{seed}"), on("Swing"), &[if aux == "x" { 0.75 } else { 1.0 }; 4]);
        as_returns(&sandbox, &format!("swing/{aux}{seed}"), -1000.0);
    }
    for order in ["grid swing", "swing grid"] {
        let result = compare(&sandbox, &format!("{order} --metric final"));
        assert_is(
            &result["arms"][1]["against_baseline"]["final_success_difference"]["value"],
            (0.5 + 0.25) / 2.0,
        );
        assert_eq!(result["arms"][1]["verdict"], "helps");
    }
    assert!(sandbox.run("compare grid swing").contains("-1000.0 to 0.000 on Swing"));
}

#[test]
fn a_curve_has_only_points_that_were_measured_and_that_all_share() {
    let sandbox = two_arms();
    sandbox.write("runs/head1/log.csv", "frames,eval/success_rate\n256,0.5\n768,1\n1024,1\n");
    let areas = |arguments: &str| {
        compare(&sandbox, arguments)["arms"][0]["seeds"].as_array().unwrap().last().unwrap()["auc"].clone()
    };
    // The mean heights of 0.5, 0.5, 1, 1 from frame 0 and, beside that run, through 256, 768 and 1024.
    assert_is(&areas("runs/head2"), 2.5 / 4.0);
    assert_is(&areas("runs/head1 runs/head2"), (2.0 * 0.75 + 1.0) / 3.0);
}

#[test]
fn frames_to_the_threshold_follow_one_rule_with_and_without_a_target() {
    let sandbox = two_arms();
    run(
        &sandbox,
        "runs/head1",
        |config| (config.aux, config.target_success) = ("x".into(), Some(0.99)),
        &[0.5, 0.5, 1.0, 1.0],
    );
    let log = "frames,eval/success_rate,eval/confirmation_success_rate\n0,0,\n256,0.5,\n512,0.5,\n768,1,0.9\n1024,1,1\n";
    sandbox.write("runs/head1/log.csv", log);
    let seeds = &compare(&sandbox, "runs")["arms"][1]["seeds"];
    assert_eq!([&seeds[0]["frames"], &seeds[1]["frames"]], [768.0; 2]);
}

#[test]
fn inputs_that_follow_the_seed_are_one_arm_and_shared_ones_are_not() {
    let sandbox = Sandbox::new();
    for seed in 1..=5 {
        let inits = [
            format!("/try1/pre/{seed}"),
            format!("/try1/b/{:03}", seed + 10),
            "/try1/pre/1".into(),
            "/try1/pre/2".into(),
        ];
        for (arm, init) in inits.iter().enumerate().filter(|&(arm, _)| arm < 2 || seed > 2) {
            run(
                &sandbox,
                &format!("runs/{arm}-{seed}"),
                |config| (config.seed, config.init) = (seed, Some(init.into())),
                &[0.5; 4],
            );
        }
    }
    let result = compare(&sandbox, "runs");
    let arms =
        result["arms"].as_array().unwrap().iter().map(|arm| json!([arm["settings"]["init"], arm["runs"]]));
    assert_eq!(
        json!(arms.collect::<Vec<_>>()),
        json!([["/try1/pre/{seed}", 5], ["/try1/b/{seed+10}", 5], ["/try1/pre/1", 3], ["/try1/pre/2", 3]])
    );
}

#[test]
fn a_log_with_another_separator_is_named_for_that() {
    let sandbox = two_arms();
    for (run, separator) in [("head1", ";"), ("head2", "\t")] {
        let path = format!("runs/{run}/log.csv");
        sandbox.write(&path, sandbox.text(&path).replace(',', separator));
    }
    let notes = compare(&sandbox, "runs")["notes"].to_string();
    assert!(notes.contains("separated by semicolons") && notes.contains("separated by tabs"), "{notes}");
}

#[test]
fn a_divergence_counts_against_its_arm_and_another_failure_does_not() {
    let sandbox = two_arms();
    for (seed, error) in [(6, "the loss is no longer finite"), (7, "cannot write: No space left on device")] {
        run(&sandbox, &format!("runs/{seed}"), |config| config.seed = seed, &[0.25]);
        sandbox.write(&format!("runs/{seed}/auxrl-error.txt"), error);
    }
    let result = compare(&sandbox, "runs");
    assert_eq!(
        json!([result["arms"][0]["runs"], result["arms"][0]["seeds"][5]["state"]]),
        json!([6, "failed"])
    );
    assert!(result["notes"].to_string().contains("Left out, as it failed: runs/7"));
}
