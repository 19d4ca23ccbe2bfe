use std::time::Duration;

use crate::support::{SMALL, Sandbox, assert_same_run, signal, wait_until};

/// Heads of every kind and timing, and schedules that do not line up.
const BUSY: &str = "--aux seen_state,visit_proportion:continuous,expert_action,see_obj@next,bot_action \
                    --log-every 256 --eval-every 1500 --checkpoint-every 900 --frames 40k";

/// Every optional part of the network and of the algorithm.
const FULL: &str = "--mix BabyAI-MiniBossLevel-v0 --mission phrases --repeat-penalty 1 --glance true --optimizer muon \
                    --weight-decay 0.1 --imitate 0.5 --episode-cap 12 --episode-cap-growth 1000 --eval-spacing 0.2";

#[test]
fn the_thread_count_changes_nothing_and_the_seed_does() {
    let sandbox = Sandbox::new();
    for threads in [1, 2, 5] {
        sandbox.train(&format!("{BUSY} --shards 5 --threads {threads} --out {threads}"));
        assert_same_run(&sandbox, &threads.to_string(), "1");
    }
    for threads in [1, 3] {
        sandbox.train(&format!("{BUSY} {FULL} --shards 3 --threads {threads} --out full{threads}"));
    }
    assert_same_run(&sandbox, "full3", "full1");
    sandbox.train(&format!("{BUSY} --shards 5 --seed 2 --out other"));
    assert!(sandbox.weights("other", |_| true) != sandbox.weights("1", |_| true));
}

#[test]
fn a_head_at_coefficient_zero_changes_nothing_else() {
    let sandbox = Sandbox::new();
    let trained = |run: &str, heads: &str| {
        sandbox.train(&format!("--frames 10k --aux={heads} --out {run}"));
        sandbox.weights(run, |name| !name.starts_with("aux.") || name.starts_with("aux.see_obj."))
    };
    let zeros = "expert_action=0,visit_proportion:continuous=0,bot_action=0";
    assert!(trained("none", "") == trained("zeros", zeros));
    assert!(trained("one", "see_obj") == trained("mixed", &format!("target_cell=0,see_obj,{zeros}")));
    assert!(trained("tiny", "expert_action=0.01") != sandbox.weights("none", |_| true));
    assert!(sandbox.log("zeros").contains_key("aux/expert_action/accuracy"));
}

#[test]
fn kills_at_any_moment_leave_the_same_run() {
    let sandbox = Sandbox::new();
    for (core, parts) in [("mingru", ""), ("lstm", ""), ("gru", FULL)] {
        let reference = format!("whole-{core}");
        let flags = format!("{BUSY} {parts} --shards 2 --core {core}");
        sandbox.train(&format!("{flags} --out {reference}"));
        let first = sandbox.spawn(&format!("train {SMALL} {flags} --out {core}"));
        wait_until(|| sandbox.path(core).join("config.toml").exists());
        drop(first);
        for kill in 1..=12 {
            let _running = sandbox.spawn(&format!("train --resume {core} --threads {}", 1 + kill % 3));
            if kill % 3 > 0 {
                sandbox.await_rows(core, 9 * kill);
            }
            std::thread::sleep(Duration::from_micros(1700 * kill as u64));
        }
        sandbox.run(&format!("train --resume {core}"));
        assert_same_run(&sandbox, core, &reference);
    }
}

#[test]
fn curves_do_not_double_back_after_a_resume_from_an_earlier_checkpoint() {
    let sandbox = Sandbox::new();
    let flags = "--log-every 128 --checkpoint-every 1M --frames 200k";
    sandbox.train(&format!("{flags} --out whole"));
    let running = sandbox.spawn(&format!("train {SMALL} {flags} --out run"));
    sandbox.await_rows("run", 20);
    drop(running);
    sandbox.write("run/log.csv", sandbox.text("run/log.csv") + "0");
    sandbox.run("train --resume run");
    assert_same_run(&sandbox, "run", "whole");
    let steps: Vec<i64> = sandbox.events("run")["ppo/entropy"].iter().map(|point| point.0).collect();
    assert_eq!(steps, (1..=1563).map(|update| 128 * update).collect::<Vec<_>>());
}

#[test]
fn ctrl_c_saves_and_exits() {
    let sandbox = Sandbox::new();
    let mut running =
        sandbox.spawn(&format!("train {SMALL} --log-every 128 --checkpoint-every 1G --frames 1G --out run"));
    sandbox.await_rows("run", 5);
    signal(running.0.id(), "INT");
    assert_eq!(running.0.wait().unwrap().code(), Some(130));
    let logged = sandbox.log("run")["time/seconds"].clone();
    let _resumed = sandbox.spawn("train --resume run");
    sandbox.await_rows("run", logged.len() + 1);
    // Rows that had been worked out again would have other times.
    assert_eq!(sandbox.log("run")["time/seconds"][..logged.len()], logged);
}

#[test]
fn a_runs_config_repeats_it_and_resuming_a_finished_run_changes_nothing() {
    let sandbox = Sandbox::new();
    sandbox.train(&format!("{BUSY} --seed 18446744073709551615 --lr 1.234e-3 --out run"));
    sandbox.run("train --config run/config.toml --out again");
    assert_same_run(&sandbox, "again", "run");
    let before = sandbox.files("run");
    std::fs::remove_file(sandbox.path("run/summary.json")).unwrap();
    sandbox.run("train --resume run");
    assert!(sandbox.files("run") == before);
}

/// With a copy of a folder of `tests/data` as `run`.
fn with_stored(name: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    let stored = format!("{}/tests/data/{name}", env!("CARGO_MANIFEST_DIR"));
    std::fs::create_dir(sandbox.path("run")).unwrap();
    for file in std::fs::read_dir(stored).unwrap().map(Result::unwrap) {
        std::fs::copy(file.path(), sandbox.path("run").join(file.file_name())).unwrap();
    }
    sandbox
}

#[test]
fn stored_runs_of_the_other_trainers_still_go_on() {
    for (name, flags) in [("rdpg", ""), ("learners", ""), ("imitation", "--demos run/demos.npz")] {
        let sandbox = with_stored(&format!("{name}-format-1"));
        sandbox.run("eval run --episodes 1");
        let before = sandbox.log("run")["time/seconds"].clone();
        let _running = sandbox.spawn(&format!("train --resume run {flags}"));
        sandbox.await_rows("run", before.len() + 2);
        assert!(sandbox.log("run")["time/seconds"].starts_with(&before), "{name}");
    }
}

#[test]
fn a_run_stored_in_format_1_still_opens_whole() {
    let sandbox = with_stored("run-format-1");
    sandbox.run("train --init run --aux see_obj=1 --lr 0 --frames 1 --eval-episodes 1 --out copy");
    let kept = |run| sandbox.weights(run, |name| !name.starts_with("aux.explored."));
    assert!(kept("copy") == kept("run"));
    sandbox.run("eval run --episodes 5");

    let before = sandbox.log("run")["time/seconds"].clone();
    sandbox.run("train --resume run");
    let after = &sandbox.log("run")["time/seconds"];
    assert!(!before.is_empty() && after.len() > before.len() && after[..before.len()] == before);
    assert_eq!(sandbox.events("run"), sandbox.log("run"));
}
