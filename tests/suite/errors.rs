use std::process::Command;

use auxrl::{Config, Experiment};

use crate::support::{SMALL, Sandbox, assert_refused};
use crate::toys::{Counter, Cue};

#[test]
fn bad_settings_are_named_and_nothing_is_written() {
    let sandbox = Sandbox::new();
    let cases = [
        ("--aux see_dor", "the nearest are see_door"),
        ("--aux see_obj,see_obj=2", "`see_obj` is given twice"),
        ("--aux see_obj=-1", "coefficient `-1`"),
        ("--aux see_obj=nan", "coefficient `nan`"),
        ("--aux see_obj=", "coefficient ``"),
        ("--aux see_obj@later", "NAME[:KIND][@next][@detached][@shuffled][@rare][=WEIGHT]"),
        ("--aux see_obj:bool", "unknown kind `bool`"),
        ("--aux target_cell:binary", "is multiclass50"),
        ("--aux bot_action@next", "cannot have `@next`"),
        ("--envs 0", "envs is 0"),
        ("--steps 0", "steps is 0"),
        ("--width 0", "width is 0"),
        ("--frames 0", "frames is 0"),
        ("--threads 0", "threads is 0"),
        ("--epochs 0", "epochs is 0"),
        ("--eval-episodes 0", "eval_episodes is 0"),
        ("--envs -3", "`-3` is not a whole number"),
        ("--envs 4 --minibatches 5", "cannot exceed envs"),
        ("--envs 1M --steps 1M", "GB of memory"),
        ("--width 1M", "from 1 to 4096"),
        ("--lr nan", "lr is NaN"),
        ("--lr -1", "lr is -1"),
        ("--target-success 99", "from 0.0 to 1.0"),
        ("--core rnn", "mingru, gru, lstm, none"),
        ("--preset recipee", "the nearest are recipe"),
        ("--config absent.toml", "absent.toml"),
        ("--init absent", "absent holds no run"),
    ];
    for (flags, cause) in cases {
        sandbox.refuses(&format!("train --env BabyAI-GoToLocal-v0 {flags}"), cause);
    }
    sandbox.refuses("train", "--env");
    sandbox.refuses("train --env MiniGrid-DoorKey-5x5-v0 --aux obj_in_instr", "no label `obj_in_instr`");
    sandbox.refuses("train --env MiniGrid-Playground-v0 --aux expert_action", "no label `expert_action`");
    sandbox.refuses("train --env BabyAI-GoTo-v0,babyai-goto-v0", "given twice");
    sandbox.refuses(
        "train --env BabyAI-GoTo-v0,BabyAI-Open-v0 --envs 1 --minibatches 1",
        "fewer than the 2 levels",
    );
    sandbox.refuses("render --env BabyAI-GoTo-v0 --out checkpoint.bin", "must end in .gif");
    sandbox.refuses("render --env BabyAI-GoTo-v0 --out absent/film.gif", "cannot write absent/film.gif");
    sandbox.refuses("train --env GoToLocal", "the nearest are BabyAI-GoToLocal-v0");
    sandbox.refuses("train --env BabyAI-GoToObjS6-v0", "BabyAI-GoToObjS6-v1");
    sandbox.refuses("train --resume absent", "absent holds no run");
    sandbox.refuses("eval absent", "absent holds no run");
    sandbox.refuses("trace --env BabyAI-GoToLocal-v0 --actions 2,7", "`7` is not an action");
    assert!(sandbox.files("").is_empty());
}

#[test]
fn a_bad_config_file_is_named() {
    let sandbox = Sandbox::new();
    let cases = [
        ("minibatchs = 4", "the nearest are minibatches"),
        ("[ppo]\nlr = 1", "`ppo` is a section"),
        ("lr = [1, 2]", "takes one value"),
        ("frames = 2M", "line 1"),
        ("gae-lambda = 1\ngae_lambda = 0.5", "given twice"),
        ("format = 3", "format 3"),
        (&"#".repeat(2 << 20), "larger than 1 MiB"),
    ];
    for (text, cause) in cases {
        sandbox.write("bad.toml", text);
        sandbox.refuses(&format!("train {SMALL} --config bad.toml"), cause);
    }
}

#[test]
fn a_head_that_the_environment_lacks_is_refused() {
    let error =
        Experiment::new("Cue", Cue::default).train(&Config { aux: "see_door".into(), ..Config::default() });
    assert_eq!(
        format!("{:#}", error.unwrap_err()),
        "aux: this environment has no label `see_door`; the nearest are cue"
    );
}

#[test]
fn a_run_is_never_overwritten_or_changed() {
    let sandbox = Sandbox::new();
    sandbox.train("--frames 1 --out run");
    let before = sandbox.files("run");
    sandbox.refuses(&format!("train {SMALL} --out run"), "--resume run");
    sandbox.refuses("train --resume run --lr 0.1", "cannot change lr");
    assert!(sandbox.files("run") == before);
    sandbox.write("run/config.toml", sandbox.text("run/config.toml").replace("seed = 1", "seed = 2"));
    sandbox.refuses("train --resume run", "`seed` in config.toml has changed");
    std::fs::remove_file(sandbox.path("run/config.toml")).unwrap();
    sandbox.refuses(&format!("train {SMALL} --out run"), "would overwrite");
}

#[test]
fn a_directory_in_use_is_refused() {
    let sandbox = Sandbox::new();
    let _running = sandbox.spawn(&format!("train {SMALL} --frames 1G --log-every 1 --out run"));
    sandbox.await_rows("run", 1);
    sandbox.refuses(&format!("train {SMALL} --out run"), "in use");
    sandbox.refuses("train --resume run", "in use");
}

#[test]
fn damaged_files_are_refused_and_left_alone() {
    let sandbox = Sandbox::new();
    sandbox.train("--frames 1 --out run");
    for (file, command) in
        [("run/checkpoint.bin", "train --resume run"), ("run/weights.safetensors", "eval run")]
    {
        let whole = sandbox.read(file);
        let mut flipped = whole.clone();
        flipped[whole.len() / 2] ^= 1;
        for damaged in
            [&whole[..0], &whole[..10], &whole[..whole.len() - 1], &flipped, b"something else altogether"]
        {
            sandbox.write(file, damaged);
            let before = sandbox.files("run");
            sandbox.refuses(command, "damaged");
            assert!(sandbox.files("run") == before);
        }
        sandbox.write(file, whole);
    }
    std::fs::remove_file(sandbox.path("run/checkpoint.bin")).unwrap();
    sandbox.refuses("train --resume run", "checkpoint.bin");
}

#[test]
fn a_failed_write_is_an_error_and_the_run_can_go_on() {
    let sandbox = Sandbox::new();
    let flags = "--frames 4k --log-every 1 --checkpoint-every 1k";
    sandbox.train(&format!("{flags} --out whole"));
    // Limits in blocks of 512 bytes: one that stops the first checkpoint, and one that stops the second,
    // which is larger for holding Adam's moments.
    for blocks in [2, sandbox.read("whole/checkpoint.bin").len() / 1024] {
        let limited =
            format!("trap '' XFSZ; ulimit -f {blocks}; exec \"$0\" train {SMALL} {flags} --out {blocks}");
        let mut command = Command::new("sh");
        let output = command
            .args(["-c", &limited, env!("CARGO_BIN_EXE_auxrl")])
            .current_dir(sandbox.path(""))
            .output();
        assert_refused(&output.unwrap(), &format!("cannot write {blocks}/checkpoint.bin"));
        sandbox.run(&format!("train --resume {blocks}"));
        assert!(sandbox.weights(&blocks.to_string(), |_| true) == sandbox.weights("whole", |_| true));
    }
}

#[test]
fn a_loss_that_stops_being_finite_ends_the_run_and_keeps_the_last_good_checkpoint() {
    let sandbox = Sandbox::new();
    sandbox.refuses(&format!("train {SMALL} --lr 1e30 --checkpoint-every 1 --out run"), "no longer finite");
    sandbox.train("--lr 0 --frames 1 --out untrained");
    assert!(sandbox.weights("run", |_| true) == sandbox.weights("untrained", |_| true));
    sandbox.refuses("train --resume run", "last good checkpoint is at 0");

    let broken = Experiment::new("Counter", || Counter { reward: f32::NAN, ..Counter::default() });
    let error = broken.train(&Config { out: Some(sandbox.path("broken")), ..Config::default() }).unwrap_err();
    assert!(format!("{error:#}").contains("the reward of step 0 is NaN"), "{error:#}");
}
