use std::process::Stdio;

use auxrl::Config;
use serde_json::{Value, json};

use crate::support::{Sandbox, assert_near};

#[test]
fn a_run_directory_holds_what_is_promised() {
    let sandbox = Sandbox::new();
    sandbox.train(
        "--aux see_obj,target_cell=0.5 --aux visit_proportion --frames 1000 --log-every 300 --out run",
    );
    let files: Vec<String> = sandbox.files("run").into_keys().collect();
    let events = "events.out.tfevents.0000000000.auxrl";
    assert_eq!(
        files,
        [
            "checkpoint.bin",
            "config.toml",
            events,
            "log.csv",
            "normalizers.safetensors",
            "summary.json",
            "weights.safetensors"
        ]
    );

    let summary = sandbox.summary("run");
    let curves = sandbox.events("run");
    let numbers: usize =
        sandbox.numbers("run", |name| !name.ends_with(".statistics")).values().map(Vec::len).sum();
    assert_eq!((&summary["frames"], &summary["parameters"]), (&json!(1024), &json!(numbers)));
    assert!(
        ["episodes", "success", "return", "seconds", "fps"].iter().all(|figure| summary[figure].is_number())
    );
    let steps = |tag: &str| curves[tag].iter().map(|point| point.0).collect::<Vec<_>>();
    assert_eq!(steps("eval/success_rate"), [0, 1024]);
    assert_eq!(steps("final/success_rate"), [1024]);
    for tag in [
        "see_obj/prevalence",
        "target_cell/accuracy",
        "visit_proportion/l2",
        "supervised_loss",
        "supervised_L2_loss",
    ] {
        assert_eq!(steps(&format!("aux/{tag}")), [384, 640, 1024]);
    }
    assert!(!curves.contains_key("aux/target_cell/prevalence"));
    assert_eq!(sandbox.weights("run", |name| name.starts_with("aux.see_obj.linear.")).len(), 2);

    for (first, figures) in [(1_000_000_000, &summary["validation"]), (1_500_010_000, &summary)] {
        let score: Value =
            serde_json::from_str(&sandbox.run(&format!("eval run --seed {first} --episodes 20 --json")))
                .unwrap();
        assert_eq!([&score["success"], &score["return"]], [&figures["success"], &figures["return"]]);
    }
}

#[test]
fn runs_without_a_directory_never_share_one() {
    let sandbox = Sandbox::new();
    let outputs = [(); 2].map(|()| sandbox.train("--frames 1 --aux see_obj"));
    assert!(outputs[0].ends_with("runs/BabyAI-GoToLocalS6N3-v0_see_obj_seed1\n"), "{}", outputs[0]);
    assert!(outputs[1].ends_with("runs/BabyAI-GoToLocalS6N3-v0_see_obj_seed1-2\n"), "{}", outputs[1]);
}

#[test]
fn flags_win_over_the_file_and_the_file_over_a_preset() {
    let sandbox = Sandbox::new();
    sandbox.write("file.toml", "preset = 'recipe'\nlr = 0.005\nwidth = 99\n");
    sandbox.train("--config file.toml --frames 1 --out run");
    let config = Config::of_run(sandbox.path("run")).unwrap();
    assert_eq!((config.width, config.lr, config.mission), (24, 0.005, auxrl::MissionKind::Bag));
}

#[test]
fn embeddings_are_learnt_by_default_only_where_the_mission_varies() {
    let sandbox = Sandbox::new();
    for (run, (levels, scale)) in
        [("MemoryS7-v0", 0.0), ("Fetch-5x5-N2-v0", 4.0), ("MemoryS7-v0,MiniGrid-Unlock-v0", 4.0)]
            .iter()
            .enumerate()
    {
        sandbox.run(&format!(
            "train --env MiniGrid-{levels} --frames 1 --width 8 --eval-episodes 1 --out {run}"
        ));
        assert_eq!(Config::of_run(sandbox.path(&run.to_string())).unwrap().embedding_lr_scale, Some(*scale));
    }
}

#[test]
fn a_config_is_read_as_people_save_it() {
    let clean =
        Config::from_toml("aux = 'a,b=2'\ncore = 'gru'\nframes = 2000000\nlr = 1.0\ngae_lambda = 0.5")
            .unwrap();
    let messy = "\u{feff}# mine\r\n\r\n  AUX = ['a', \"b=2\"]\r\nCore = ' GRU '\r\nframes = 2e6 \r\nlr = 1\r\ngae-lambda = '0.5'\r\n";
    assert_eq!(Config::from_toml(messy).unwrap(), clean);
    assert_eq!(Config::from_toml(&clean.to_toml()).unwrap(), clean);
}

#[test]
fn init_keeps_the_policy_and_old_heads_and_adds_new_ones() {
    let sandbox = Sandbox::new();
    sandbox.train("--core gru --aux see_obj,seen_state --frames 2k --out first");
    sandbox.run("train --init first --aux see_obj,expert_action --lr 0 --frames 1 --eval-episodes 5 --seed 9 --out second");
    let shared = |run| {
        sandbox.weights(run, |name| {
            ["seen_state", "expert_action", "statistics"].iter().all(|part| !name.contains(part))
        })
    };
    assert!(shared("second") == shared("first"));
    assert!(sandbox.log("second").contains_key("aux/expert_action/accuracy"));
    for (key, value) in [("width", "32"), ("core", "none"), ("core", "mingru"), ("mission", "bag")] {
        sandbox
            .refuses(&format!("train --init first --{key} {value} --out third"), &format!("keep its {key}"));
    }
}

#[test]
fn a_lucky_validation_does_not_stop_a_run() {
    let sandbox = Sandbox::new();
    sandbox.run("train --env BabyAI-GoToLocalS5N2-v0 --width 32 --envs 64 --eval-episodes 3 --eval-every 1 --frames 200k --target-success 1 --out run");
    let confirmations = &sandbox.log("run")["eval/confirmation_success_rate"];
    assert!(
        confirmations.len() > 1 && confirmations[..confirmations.len() - 1].iter().all(|point| point.1 < 1.0)
    );
}

#[test]
fn one_policy_trains_on_several_levels_and_each_is_scored() {
    let sandbox = Sandbox::new();
    // They differ in their actions and in their labels.
    let levels = ["MiniGrid-Dynamic-Obstacles-5x5-v0", "BabyAI-GoToObjS4-v0"];
    sandbox.run(&format!(
        "train --env {} --aux obj_in_instr --width 16 --frames 30k --eval-episodes 50 --out run",
        levels.join(",")
    ));
    let summary = sandbox.summary("run");
    let curves = sandbox.log("run");
    let successes = levels.map(|level| {
        let alone: Value = serde_json::from_str(
            &sandbox.run(&format!("eval run --env {level} --seed 1e9 --episodes 50 --json")),
        )
        .unwrap();
        assert_eq!(alone["success"], summary["levels"][level]);
        assert_eq!(
            curves[&format!("eval/{level}/success_rate")][0].1,
            alone["success"].as_f64().unwrap() as f32
        );
        alone["success"].as_f64().unwrap()
    });
    assert_near(summary["success"].as_f64().unwrap(), (successes[0] + successes[1]) / 2.0, "the mean");
    // Only the first level has a negative reward.
    let lowest = |level: &str| {
        curves[&format!("train/{level}/return")].iter().fold(1.0, |least, point| point.1.min(least))
    };
    assert!(lowest(levels[0]) < 0.0 && lowest(levels[1]) > 0.0);
}

#[test]
fn render_draws_a_picture_for_each_observation() {
    let sandbox = Sandbox::new();
    let pictures = |name: &str| -> Vec<Vec<u8>> {
        let decoder = gif::Decoder::new(std::fs::File::open(sandbox.path(name)).unwrap()).unwrap();
        decoder.into_iter().map(|frame| frame.unwrap().buffer.into_owned()).collect()
    };
    sandbox.run("render --env BabyAI-BossLevel-v0 --seed 3 --actions bot");
    let lines = sandbox.run("trace --env BabyAI-BossLevel-v0 --seed 3 --actions bot").lines().count();
    let film = pictures("BabyAI-BossLevel-v0_seed3.gif");
    assert_eq!(film.len(), lines);
    assert!(film.iter().all(|changes| changes.iter().any(|&pixel| pixel != 0)));

    sandbox.train(
        "--aux expert_action,see_obj@next,bot_action,explored,steps_to_go:continuous --frames 20k --out run",
    );
    sandbox.run("render run --out film.gif");
    let score: Value = serde_json::from_str(&sandbox.run("eval run --episodes 1 --json")).unwrap();
    assert_eq!(pictures("film.gif").len() as f64, score["length"].as_f64().unwrap() + 1.0);
}

#[test]
fn labels_come_with_their_prevalence() {
    let output = Sandbox::new().run("labels --env MiniGrid-Empty-5x5-v0");
    let shares = |label: &str| -> Vec<String> {
        let lines = output.lines().skip_while(|line| !line.starts_with(label)).skip(1).take(2);
        lines.map(|line| line.split_once(':').unwrap().1.trim().into()).collect()
    };
    // The bot walks two cells, turns right, and walks two more.
    assert_eq!(shares("expert_action")[1], "forward on 80.0%, right on 20.0%");
    assert_eq!(shares("see_door"), ["true on 0.0%"; 2]);
    let followed: f64 =
        shares("bot_action")[0].trim_matches(|letter: char| !letter.is_numeric()).parse().unwrap();
    assert!((followed - 100.0 / 7.0).abs() < 0.6 && !output.contains("obj_in_instr"));
}

#[test]
fn trace_prints_the_reset_and_each_step() {
    let sandbox = Sandbox::new();
    let trace = |actions: &str| -> Vec<Value> {
        let lines = sandbox.run(&format!("trace --env babyai-gotolocal-v0 --seed 0 --actions={actions}"));
        lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    };
    let lines = trace("bot");
    assert_eq!(lines, trace("2,2,0,0"));
    assert_eq!(trace(""), lines[..1]);
    assert_eq!(
        lines.iter().map(|line| &line["action"]).collect::<Vec<_>>(),
        [&Value::Null, &json!(2), &json!(2)]
    );
    assert_eq!((&lines[2]["terminated"], &lines[2]["image"][3][5]), (&json!(true), &json!([6, 1, 0])));
    assert!((lines[2]["reward"].as_f64().unwrap() - (1.0 - 0.9 * 2.0 / 64.0)).abs() < 1e-7);
    for label in sandbox.run("labels").lines().filter_map(|line| line.split(' ').next()) {
        assert!(lines[1]["labels"].get(label).is_some(), "{label}");
    }
}

#[test]
fn a_closed_pipe_is_a_quiet_exit() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let output = Sandbox::new().command("envs").stdout(writer).stderr(Stdio::piped()).output().unwrap();
    assert!(output.status.success() && output.stderr.is_empty());
}

#[test]
fn a_run_accounts_for_all_of_its_time() {
    let sandbox = Sandbox::new();
    sandbox.train("--frames 2000 --aux see_obj --shards 2 --out run");
    let summary = sandbox.summary("run");
    let log = sandbox.log("run");
    let parts = ["stepping", "labels", "acting", "learning", "waiting", "validating", "other"].map(|part| {
        assert!(log.contains_key(&format!("time/spent/{part}")), "{part}");
        summary["time"][part].as_f64().unwrap()
    });
    assert!(parts.iter().all(|&seconds| seconds > 0.0), "{parts:?}");
    assert!((parts.iter().sum::<f64>() - summary["seconds"].as_f64().unwrap()).abs() < 1e-9);
}

#[test]
fn the_policy_and_the_defaults_cover_the_levels_that_are_mixed_in() {
    let sandbox = Sandbox::new();
    let flags = "--env MiniGrid-Dynamic-Obstacles-5x5-v0 --envs 16 --frames 256 --width 8 --eval-episodes 2";
    sandbox.run(&format!("train {flags} --out alone"));
    sandbox.run(&format!("train {flags} --mix BabyAI-PickupLoc-v0 --aux expert_action --out mixed"));
    for (run, actions, embedding_lr_scale) in [("alone", 3, 0.0), ("mixed", 7, 4.0)] {
        assert_eq!(sandbox.numbers(run, |_| true)["actor_critic.bias"].len(), actions + 1);
        assert_eq!(
            auxrl::Config::of_run(sandbox.path(run)).unwrap().embedding_lr_scale,
            Some(embedding_lr_scale)
        );
        sandbox.run(&format!("train --resume {run}"));
        sandbox.run(&format!("eval {run} --episodes 2"));
    }
}
