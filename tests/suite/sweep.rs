use crate::support::{SMALL, Sandbox, assert_refused, wait_until};

const LEVEL: &str = "BabyAI-GoToLocalS6N3-v0";

fn sweep(rest: &str) -> String {
    format!("sweep {SMALL} --arm none= --arm head=--aux=see_obj --out study {rest}")
}

fn manifest_arms(sandbox: &Sandbox, study: &str) -> Vec<String> {
    let manifest: serde_json::Value =
        serde_json::from_str(&sandbox.text(&format!("{study}/study.json"))).unwrap();
    manifest["cells"].as_array().unwrap().iter().map(|cell| cell["arm"].as_str().unwrap().into()).collect()
}

#[test]
fn a_sweeps_runs_are_those_of_train_and_are_trained_once() {
    let sandbox = Sandbox::new();
    sandbox
        .run(&sweep("--frames 512 --seeds 2 --seed 7 --env MiniGrid-Empty-5x5-v0,MiniGrid-DoorKey-5x5-v0"));
    sandbox.train("--frames 512 --seed 8 --aux see_obj --out alone");
    let run = format!("study/{LEVEL}/head/seed8");
    for file in ["weights.safetensors", "config.toml"] {
        assert_eq!(sandbox.read(&format!("{run}/{file}")), sandbox.read(&format!("alone/{file}")));
    }
    assert_eq!(manifest_arms(&sandbox, "study"), ["none", "head", "none", "head"]);

    let before = sandbox.files(&run);
    assert!(sandbox.run(&sweep("--frames 512 --seeds 3 --seed 7")).starts_with("6 of 6 runs"));
    sandbox.refuses(&sweep("--frames 512 --seeds 4 --seed 7 --lr 0.5"), "was started with lr = 0.003");
    assert!(sandbox.files(&run) == before && !sandbox.path(&format!("study/{LEVEL}/none/seed10")).exists());
}

#[test]
fn a_killed_sweep_goes_on_to_the_same_results() {
    let sandbox = Sandbox::new();
    let flags = "--frames 12k --seeds 2 --checkpoint-every 1000 --log-every 500 --arm moving=--aux=see_obj@shuffled=auto";
    let running = sandbox.spawn(&sweep(flags));
    wait_until(|| sandbox.path(&format!("study/{LEVEL}/moving/seed1/log.csv")).exists());
    sandbox.await_rows(&format!("study/{LEVEL}/moving/seed1"), 6);
    drop(running);
    sandbox.run(&sweep(flags));
    sandbox.run(&sweep(&format!("{flags} --threads 1")).replace("--out study", "--out whole"));
    for run in ["none/seed1", "head/seed2", "moving/seed1", "moving/seed2"] {
        let [resumed, whole] = ["study", "whole"]
            .map(|study| sandbox.read(&format!("{study}/{LEVEL}/{run}/weights.safetensors")));
        assert!(resumed == whole, "{run}");
    }
}

#[test]
fn shards_split_a_study_whether_they_count_from_0_or_1() {
    let sandbox = Sandbox::new();
    let counts = ["0/3", "1/3", "2/3", "3/3"]
        .map(|shard| sandbox.run(&sweep(&format!("--frames 128 --seeds 4 --shard {shard}")))[..6].to_owned());
    assert_eq!(counts, ["2 of 2", "3 of 3", "3 of 3", "2 of 2"]);
    let comparison: serde_json::Value = serde_json::from_str(&sandbox.run("compare study --json")).unwrap();
    assert_eq!([&comparison["arms"][0]["runs"], &comparison["arms"][1]["runs"]], [4, 4]);
    assert!(sandbox.run("compare study study").contains("against none"));
    sandbox.refuses(&sweep("--shard 4/3"), "at most N");
}

#[test]
fn a_failed_run_is_reported_and_the_rest_go_on() {
    let sandbox = Sandbox::new();
    let output = sandbox
        .command(&sweep("--frames 1000 --seeds 2").replace("--arm head", "--arm wild=--lr=1e30 --arm head"))
        .output()
        .unwrap();
    assert_refused(&output, "4 of 6 runs are finished, and 2 failed");
    assert_refused(&output, "wild/seed2: the run ends after");
    assert!(sandbox.run("compare study").contains("Diverged, and counted"));
}

#[test]
fn arrays_in_a_study_file_expand_into_arms() {
    let sandbox = Sandbox::new();
    let file = "\u{feff}Seeds = 1\r\nframes = 1e2\r\nLR = [1e-3, 0.01]\r\n\r\n[arms.none]\r\nlr = 0.5\r\n\
                [arms.weighted]\r\naux = { see_obj = [0.1, \"auto\"], see_door = 1 }\r\n[arms.sets]\r\naux = [\"\", [\"see_obj\", \"see_door\"]]\r\nlr = 0.1";
    sandbox.write("study.toml", file);
    sandbox.run(&format!("sweep study.toml {SMALL} --out study"));
    let want = [
        "none",
        "weighted see_obj=0.1,see_door=1 lr=0.001",
        "weighted see_obj=0.1,see_door=1 lr=0.01",
        "weighted see_obj=auto,see_door=1 lr=0.001",
        "weighted see_obj=auto,see_door=1 lr=0.01",
        "sets no heads",
        "sets see_obj,see_door",
    ];
    assert_eq!(manifest_arms(&sandbox, "study"), want);
    sandbox.run(&format!("sweep --config study.toml {SMALL} --lr 0.2 --out flags"));
    assert_eq!(manifest_arms(&sandbox, "flags").len(), 5);
    assert!(sandbox.text(&format!("flags/{LEVEL}/none/seed1/config.toml")).contains("\nlr = 0.5\n"));
}

#[test]
fn a_mistake_in_any_arm_is_named_before_anything_is_written() {
    let sandbox = Sandbox::new();
    for (rest, cause) in [
        ("--arm typo=--aux=see_ob", "in the arm `typo`"),
        ("--arm typo=--widht=3", "--width"),
        ("--arm bare", "NAME=FLAGS"),
        ("--arm none=", "given twice"),
        ("--arm NONE=", "too alike"),
        ("--arm =", "no name"),
        ("--arm own=--seed=3", "sets `seed`"),
        ("--env BabyAI-GoToLocalS6N3-v0", "given twice"),
        ("--seeds 0", "at least 1"),
        ("--seeds 1e12", "the most is"),
    ] {
        sandbox.refuses(&sweep(rest), cause);
    }
    for (file, cause) in [
        ("aux = [\"see_obj\", \"see_door\"]", "could mean"),
        ("lr = []", "no values"),
        ("lr = [1, \"fast\"]", "fast"),
        ("seeds = [1, 2]", "how many"),
    ] {
        sandbox.write("study.toml", file);
        sandbox.refuses(&sweep("study.toml"), cause);
    }
    assert!(!sandbox.path("study").exists());
}

#[test]
fn sweeps_that_add_arms_to_one_study_at_once_keep_them_all() {
    let sandbox = Sandbox::new();
    let sweep = |arm: usize| {
        let flags = format!("sweep {SMALL} --frames 1 --seeds 1 --threads 1 --out study --arm {arm}=");
        sandbox
            .command(&flags)
            .stderr(std::process::Stdio::null())
            .stdout(std::process::Stdio::null())
            .spawn()
            .unwrap()
    };
    let sweeps: Vec<_> = (0..12).map(sweep).collect();
    sweeps.into_iter().for_each(|mut sweep| assert!(sweep.wait().unwrap().success()));
    let manifest: serde_json::Value = serde_json::from_str(&sandbox.text("study/study.json")).unwrap();
    assert_eq!(manifest["cells"].as_array().unwrap().len(), 12);
}

#[test]
fn a_study_goes_on_when_it_has_moved_with_its_inputs_but_not_with_others() {
    let sandbox = Sandbox::new();
    let level = "--env BabyAI-GoToLocalS6N3-v0";
    sandbox.run(&format!("demos {level} --episodes 20 --out here/d.npz"));
    sandbox.train("--frames 1 --out here/pre");
    let sweep = |place: &str, seeds: usize| {
        format!(
            "sweep {level} --demos {place}/d.npz --init {place}/pre --epochs 1 --eval-episodes 5 --seeds {seeds} --out {place}/study"
        )
    };
    sandbox.run(&sweep("here", 2));
    std::fs::remove_file(sandbox.path("here/study/BabyAI-GoToLocalS6N3-v0/default/seed2/summary.json"))
        .unwrap();
    std::fs::rename(sandbox.path("here"), sandbox.path("there")).unwrap();
    assert!(sandbox.run(&sweep("there", 3)).starts_with("3 of 3 runs are finished"));
    let result: serde_json::Value = serde_json::from_str(&sandbox.run("compare there/study --json")).unwrap();
    assert_eq!(result["arms"][0]["runs"], 3);
    std::fs::remove_dir_all(sandbox.path("there/pre")).unwrap();
    sandbox.train("--frames 1 --seed 2 --out there/pre");
    sandbox.refuses(&sweep("there", 4), "other contents in init");
}
