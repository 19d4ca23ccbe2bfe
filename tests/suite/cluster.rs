//! Real `mpirun`s of Open MPI, with every rank on this machine and on loopback only.

use std::process::{Command, Stdio};

use crate::support::{Running, SMALL, Sandbox, assert_refused, assert_same_run, signal, wait_until};

const SETTINGS: [(&str, &str); 8] = [
    ("OMPI_ALLOW_RUN_AS_ROOT", "1"),
    ("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1"),
    ("OMPI_MCA_pml", "ob1"),
    ("OMPI_MCA_btl", "self,tcp"),
    ("OMPI_MCA_btl_tcp_if_include", "127.0.0.0/8"),
    ("OMPI_MCA_oob_tcp_if_include", "127.0.0.0/8"),
    ("OMPI_MCA_hwloc_base_binding_policy", "none"),
    ("OMPI_MCA_mpi_yield_when_idle", "1"),
];

/// Each rank leaves its process id in a file named after it.
fn mpirun(sandbox: &Sandbox, ranks: usize, arguments: &str) -> Command {
    let mut command = Command::new("mpirun");
    let script = r#"echo $$ > "rank$OMPI_COMM_WORLD_RANK"; exec "$0" "$@""#;
    command.args([
        "--oversubscribe",
        "--timeout",
        "200",
        "-n",
        &ranks.to_string(),
        "sh",
        "-c",
        script,
        env!("CARGO_BIN_EXE_auxrl"),
    ]);
    // Launchers that run at once would race to make one folder.
    command
        .args(arguments.split_whitespace())
        .envs(SETTINGS)
        .env("TMPDIR", sandbox.path(""))
        .current_dir(sandbox.path(""));
    command.stdin(Stdio::null());
    command
}

/// Gives what it printed, on both streams.
fn run(sandbox: &Sandbox, ranks: usize, arguments: &str) -> String {
    let output = mpirun(sandbox, ranks, arguments).output().unwrap();
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success(), "{arguments}: {text}");
    text
}

fn spawn(sandbox: &Sandbox, ranks: usize, arguments: &str) -> Running {
    Running(mpirun(sandbox, ranks, arguments).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap())
}

fn signal_rank(sandbox: &Sandbox, rank: usize, name: &str) {
    signal(sandbox.text(&format!("rank{rank}")).trim().parse().unwrap(), name);
}

#[test]
fn synchronous_ranks_match_one_process_with_the_same_total_batch() {
    let sandbox = Sandbox::new();
    sandbox.run("demos --env BabyAI-GoToLocalS6N3-v0 --episodes 100 --out d.npz");
    // The second has minibatches in which a rank has no environment.
    let runs = [
        (
            2,
            format!(
                "train {SMALL} --aux target_cell,bot_action,visit_proportion:continuous --epochs 2 --frames 512"
            ),
        ),
        (
            3,
            "train --env CartPoleNoVelocity-v1 --aux velocity --width 16 --envs 4 --steps 16 --frames 192"
                .into(),
        ),
        (
            2,
            "imitate --demos d.npz --aux target_cell --width 16 --batch 20 --epochs 3 --eval-episodes 9"
                .into(),
        ),
    ];
    for (index, (ranks, command)) in runs.into_iter().enumerate() {
        let command = format!("{command} --precision f32 --adam-epsilon 1e-3");
        sandbox.run(&format!("{command} --out one{index}"));
        sandbox.run(&format!("{command} --lr 0 --out start{index}"));
        assert_eq!(
            run(&sandbox, ranks, &format!("{command} --out many{index}")).matches("The run is in").count(),
            1
        );
        let [moved, apart] = ["start", "many"]
            .map(|other| sandbox.distance(&format!("one{index}"), &format!("{other}{index}")));
        assert!(moved > 1e-3 && apart < 1e-3 * moved, "{command}: {apart} apart, after moving {moved}");
        assert_eq!(
            sandbox.summary(&format!("one{index}"))["episodes"],
            sandbox.summary(&format!("many{index}"))["episodes"]
        );
    }
}

#[test]
fn after_a_rank_is_killed_or_told_to_stop_a_resume_gives_the_same_run() {
    let sandbox = Sandbox::new();
    let ppo =
        format!("train {SMALL} --aux see_obj=auto --normalize-rewards true --frames 100k --log-every 1000");
    let rdpg = "train --algo rdpg --env Pendulum-v1 --width 8 --batch 4 --minibatches 1 --eval-episodes 1 --frames 50k --log-every 500";
    for (name, command) in [("ppo", ppo.as_str()), ("rdpg", rdpg)] {
        let command = format!("{command} --checkpoint-every 7000");
        run(&sandbox, 2, &format!("{command} --out whole-{name}"));
        let mut killed = spawn(&sandbox, 2, &format!("{command} --out {name}"));
        sandbox.await_rows(name, 20);
        signal_rank(&sandbox, 1, "KILL");
        assert!(!killed.0.wait().unwrap().success());
        let rows = sandbox.log(name)["time/seconds"].len();
        let mut stopped = spawn(&sandbox, 2, &format!("train --resume {name}"));
        sandbox.await_rows(name, rows + 2);
        signal_rank(&sandbox, 1, "TERM");
        assert_eq!(stopped.0.wait().unwrap().code(), Some(130));
        let before = sandbox.log(name)["time/seconds"].clone();
        run(&sandbox, 2, &format!("train --resume {name}"));
        assert_same_run(&sandbox, name, &format!("whole-{name}"));
        // Rows that had been worked out again would have other times.
        assert!(sandbox.log(name)["time/seconds"].starts_with(&before));
    }
}

#[test]
fn ranks_learn_through_the_server_and_threads_can_take_over() {
    let sandbox = Sandbox::new();
    let flags = "--env BabyAI-GoToRedBallNoDists-v0 --aux expert_action --width 32 --frames 300k --checkpoint-every 30k";
    let mut killed = spawn(&sandbox, 3, &format!("train {flags} --eval-episodes 200 --learners 3 --out run"));
    sandbox.await_rows("run", 4);
    signal_rank(&sandbox, 2, "KILL");
    assert!(!killed.0.wait().unwrap().success());
    std::fs::create_dir(sandbox.path("copy")).unwrap();
    sandbox
        .files("run")
        .into_iter()
        .for_each(|(name, contents)| sandbox.write(&format!("copy/{name}"), contents));
    assert!(!run(&sandbox, 3, "train --resume run").contains("at 0 frames"));
    sandbox.run("train --resume copy");
    for name in ["run", "copy"] {
        assert!(sandbox.summary(name)["success"].as_f64().unwrap() > 0.9);
        assert!(sandbox.log(name)["time/learner2/learning"].last().unwrap().1 > 0.0);
    }
}

#[test]
fn a_sweep_finishes_each_run_exactly_once() {
    let sandbox = Sandbox::new();
    let sweep = format!("sweep {SMALL} --arm a= --arm b=--aux=see_obj --seeds 4 --frames 20k");
    sandbox.run(&format!("{sweep} --out alone"));
    assert_eq!(
        run(&sandbox, 3, &format!("{sweep} --out study")).matches("8 of 8 runs are finished").count(),
        1
    );
    run(&sandbox, 2, &format!("{sweep} --out study"));
    for (arm, seed) in ["a", "b"].into_iter().flat_map(|arm| (1..=4).map(move |seed| (arm, seed))) {
        let [own, alone] =
            ["study", "alone"].map(|study| format!("{study}/BabyAI-GoToLocalS6N3-v0/{arm}/seed{seed}"));
        assert_same_run(&sandbox, &own, &alone);
        // Each launch of a run starts a file of events.
        assert_eq!(sandbox.files(&own).keys().filter(|name| name.contains("tfevents")).count(), 1);
    }
}

#[test]
fn every_rank_of_a_sweep_takes_a_run_and_saves_it_when_told_to_stop() {
    let sandbox = Sandbox::new();
    let mut running = spawn(&sandbox, 3, &format!("sweep {SMALL} --seeds 4 --frames 1G --out study"));
    let has_begun = |seed: usize| {
        sandbox.path(&format!("study/BabyAI-GoToLocalS6N3-v0/default/seed{seed}/log.csv")).exists()
    };
    wait_until(|| (1..=3).all(has_begun));
    (0..3).for_each(|rank| signal_rank(&sandbox, rank, "TERM"));
    assert!(running.0.wait().unwrap().code() == Some(130) && !has_begun(4));
}

#[test]
fn an_error_on_any_rank_ends_them_all() {
    let sandbox = Sandbox::new();
    sandbox.train("--frames 1 --out taken");
    for (flags, cause) in [
        ("--out taken", "already holds a run"),
        ("--learners 3", "one for each"),
        ("--lr 1e30", "no longer finite"),
    ] {
        assert_refused(&mpirun(&sandbox, 2, &format!("train {SMALL} {flags}")).output().unwrap(), cause);
    }
}
