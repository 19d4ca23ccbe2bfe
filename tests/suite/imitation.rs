use auxrl::agent::{Agent, Algorithm, Episodes, Iteration};
use auxrl::aux::HeadSpecs;
use auxrl::imitation::{Demonstrations, Imitation, ImitationConfig, record};
use auxrl::nn::Repeats;
use auxrl::{Config, Env, seeds};

use crate::support::{Sandbox, assert_near, assert_same_run, wait_until};
use crate::toys::Counter;

const SMALL: &str = "--demos d.npz --width 24 --eval-episodes 20";

fn with_demos(episodes: usize) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.run(&format!("demos --env BabyAI-GoToLocalS6N3-v0 --episodes {episodes} --out d.npz"));
    sandbox
}

#[test]
fn each_epoch_is_logged_and_the_policy_learns_and_can_be_tuned_by_ppo() {
    let sandbox = with_demos(1500);
    sandbox.run("imitate --demos d.npz --aux target_cell,expert_action --epochs 8 --width 48 --eval-episodes 200 --out run");
    let log = sandbox.log("run");
    let epochs: Vec<f32> = log["imitation/epoch"].iter().map(|point| point.1).collect();
    assert_eq!(epochs, [1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0]);
    for group in ["train", "held_out"] {
        let [loss, accuracy] = ["cross_entropy", "accuracy"].map(|name| &log[&format!("{group}/{name}")]);
        assert!(
            loss.len() == 8 && loss[7].1 < 0.6 * loss[0].1 && accuracy[7].1 > 0.75,
            "{loss:?} {accuracy:?}"
        );
    }
    assert_eq!((log["eval/success_rate"].len(), log["held_out/aux/target_cell/accuracy"].len()), (9, 8));
    assert_eq!(sandbox.events("run"), log);
    let score: serde_json::Value =
        serde_json::from_str(&sandbox.run("eval run --episodes 300 --json")).unwrap();
    assert!(score["success"].as_f64().unwrap() > 0.8, "{score}");
    sandbox.run("train --init run --frames 4k --eval-episodes 200 --out tuned");
    assert!(sandbox.summary("tuned")["success"].as_f64().unwrap() > 0.7);

    let probe = sandbox.run("probe run --aux target_cell,see_door,visit_proportion --episodes 500 --json");
    let probe: serde_json::Value = serde_json::from_str(&probe).unwrap();
    let scores = |head: usize| {
        ["policy", "untrained", "commonest"].map(|of| probe["heads"][head][of].as_f64().unwrap())
    };
    let [policy, untrained, commonest] = scores(0);
    assert!(policy > untrained + 0.2 && untrained >= commonest - 0.05, "{probe}");
    // The level has no door.
    assert_eq!((scores(1), probe["held_out"].as_u64()), ([1.0; 3], Some(100)));
}

#[test]
fn threads_and_kills_change_nothing() {
    let sandbox = with_demos(300);
    let flags = format!(
        "imitate {SMALL} --aux see_obj@next,bot_action,visit_proportion:continuous=auto,seen_state@shuffled --core gru \
         --repeat-penalty 1 --shards 3 --batch 17 --batches-per-epoch 7 --epochs 60"
    );
    sandbox.run(&format!("{flags} --threads 1 --out whole"));
    let first = sandbox.spawn(&format!("{flags} --out run"));
    wait_until(|| sandbox.path("run/config.toml").exists());
    drop(first);
    for kill in 1..=4 {
        let _running = sandbox.spawn(&format!("imitate --resume run --threads {kill}"));
        sandbox.await_rows("run", 8 * kill);
    }
    sandbox.run("imitate --resume run");
    assert_same_run(&sandbox, "run", "whole");
    sandbox.run("imitate --config run/config.toml --out again");
    assert_same_run(&sandbox, "again", "whole");

    sandbox.run("demos --env BabyAI-GoToLocalS6N3-v0 --episodes 300 --threads 1 --out same.npz");
    assert!(sandbox.read("same.npz") == sandbox.read("d.npz"));
    sandbox.run("demos --env BabyAI-GoToLocalS6N3-v0 --episodes 300 --seed 2 --out other.npz");
    sandbox.write("d.npz", sandbox.read("other.npz"));
    sandbox.refuses("imitate --resume run", "the demonstrations have changed");
}

#[test]
fn a_head_at_coefficient_zero_changes_nothing_else() {
    let sandbox = with_demos(200);
    let trained = |run: &str, heads: &str| {
        sandbox.run(&format!("imitate {SMALL} --epochs 3 --aux={heads} --out {run}"));
        sandbox.weights(run, |name| !name.starts_with("aux."))
    };
    let none = trained("none", "");
    assert!(none == trained("zeros", "target_cell=0,visit_proportion:continuous=0,see_obj@detached"));
    assert!(none != trained("tiny", "target_cell=0.01"));
}

#[test]
fn every_frame_meets_its_own_labels_and_padding_counts_for_nothing() {
    let spec = Counter::default().spec();
    let config = Config { width: 8, ..Config::default() };
    let heads = HeadSpecs::for_labels("step:continuous,step:continuous@next,taken", &spec.labels).unwrap();
    let network = config.network().init(spec.observation, 2, &mut seeds::stream(0, "", &[]));
    let agent: Agent = Agent::new(network, 2, &heads, 0);
    let envs: Vec<Box<dyn Env>> = vec![Box::new(Counter::default())];
    let mut demos = Demonstrations::new(&spec, &spec.labels);
    record(&mut Episodes::new(Box::new(envs), Repeats::default()), Some(&agent), &[0; 12], 99, &mut demos)
        .unwrap();
    assert_eq!((&demos.ends[..3], demos.check()), ([3, 8, 11].as_slice(), Ok(())));
    let settings = ImitationConfig {
        seed: 0,
        training: 0..7,
        held_out: 7..12,
        epochs: 1,
        batches_per_epoch: 1,
        frames_per_epoch: 27,
        batch: 7,
        shards: 2,
        optimizer: auxrl::agent::OptimizerConfig { lr: 0.0, ..config.ppo().optimizer },
        value_coef: 0.0,
        discount: 0.0,
        is_frozen: false,
    };
    let mut trainer = Imitation::new(agent, demos.into(), 0, settings).unwrap();
    let metrics = trainer
        .advance(Iteration { progress: 0.0, diagnosed: 0..0, pool: None, stop: &false.into() })
        .unwrap()
        .metrics;
    // Four episodes count 0 to 2, and three 0 to 4. The policy's own greedy actions were recorded.
    for (head, mean) in [("step", 42.0 / 27.0), ("step@next", 69.0 / 27.0), ("taken", 100.0 + 69.0 / 27.0)] {
        let statistics = &trainer.weights().0[&format!("aux.{head}.statistics")].values;
        assert_eq!(statistics[0], 27.0);
        assert_near(statistics[1].into(), mean, head);
    }
    assert_eq!([metrics["train/accuracy"], metrics["held_out/accuracy"]], [1.0; 2]);
}

#[test]
fn bad_files_and_settings_are_refused_before_anything_is_written() {
    let sandbox = with_demos(50);
    let whole = sandbox.read("d.npz");
    let cells = whole.windows(9).position(|name| name == b"cells.npy").unwrap();
    let mut flipped = whole.clone();
    flipped[cells + 1000] ^= 1;
    for (contents, cause) in [
        (&whole[..0], "it is empty"),
        (&whole[..whole.len() / 2], "cut short"),
        (&whole[..whole.len() - 1], "cut short"),
        (b"env = 3".as_slice(), "not an .npz file"),
        (&flipped, "the array `cells`: it is damaged"),
    ] {
        sandbox.write("bad.npz", contents);
        sandbox.refuses("imitate --demos bad.npz --out run", cause);
    }
    sandbox.run("demos --env BabyAI-GoToLocal-v0 --episodes 1 --labels see_obj --out one.npz");
    for (command, cause) in [
        ("imitate", "name a file with `--demos`"),
        ("imitate --demos absent.npz", "absent.npz"),
        ("imitate --demos .", "not a file"),
        ("imitate --demos one.npz", "leaves none of the 1"),
        ("imitate --demos one.npz --held-out 0 --aux see_door", "no label `see_door`"),
        ("imitate --demos d.npz --demonstrations 51", "holds 50"),
        ("imitate --demos d.npz --env Pendulum-v1", "`actions`"),
        ("imitate --demos d.npz --epochs 0", "epochs is 0"),
        ("imitate --demos d.npz --frames 1M", "leave `frames` out"),
        ("imitate --demos d.npz --clip 0.1", "`clip` is not a setting of imitation"),
        ("imitate --demos d.npz --preset heads", "is not for imitation"),
        ("demos --env Pendulum-v1 --episodes 5", "has no bot"),
        ("demos --env BabyAI-GoToLocal-v0 --episodes 0", "episodes is 0"),
    ] {
        sandbox.refuses(&format!("{command} --out run"), cause);
    }
    assert!(!sandbox.path("run").exists());
    sandbox.refuses("demos --env BabyAI-GoToLocal-v0 --episodes 5 --out d.npz", "already exists");
    assert!(sandbox.read("d.npz") == whole);
}

#[test]
fn levels_with_different_actions_and_labels_share_a_file() {
    let sandbox = Sandbox::new();
    sandbox
        .run("demos --env MiniGrid-Dynamic-Obstacles-5x5-v0,BabyAI-PickupLoc-v0 --episodes 40 --out d.npz");
    sandbox.run(&format!("imitate {SMALL} --aux obj_in_instr --epochs 1 --out run"));
    assert_eq!(sandbox.summary("run")["levels"].as_object().unwrap().len(), 2);
}

#[test]
fn demonstrations_stored_in_format_1_still_open() {
    let sandbox = Sandbox::new();
    let stored = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/demos-format-1.npz");
    std::fs::copy(stored, sandbox.path("d.npz")).unwrap();
    sandbox.run(&format!(
        "imitate {SMALL} --aux expert_action,visit_proportion@next,bot_action --epochs 1 --out run"
    ));
    assert_eq!(sandbox.log("run")["aux/bot_action/prevalence"][0].1, 1.0);
}

#[test]
fn a_sweep_takes_all_three_algorithms() {
    let sandbox = Sandbox::new();
    let small = "--width 8 --eval-episodes 2";
    sandbox.run(&format!("train --algo rdpg --env Pendulum-v1 --frames 64 {small} --out teacher"));
    sandbox.run("demos --policy teacher --episodes 4 --out d.npz");
    let arms = "[arms.ppo]\nframes = 2048\n[arms.rdpg]\nalgo = 'rdpg'\nframes = 2048\n\
                [arms.imitation]\ndemos = 'd.npz'\nbatch = 2\nepochs = 3\naux = 'velocity'";
    sandbox.write("study.toml", arms);
    sandbox.run(&format!("sweep study.toml --env Pendulum-v1 --seeds 2 {small} --out study"));
    let comparison: serde_json::Value = serde_json::from_str(&sandbox.run("compare study --json")).unwrap();
    let arms = comparison["arms"]
        .as_array()
        .unwrap()
        .iter()
        .map(|arm| (arm["name"].as_str().unwrap(), arm["runs"].as_u64().unwrap()));
    assert_eq!(arms.collect::<Vec<_>>(), [("ppo", 2), ("rdpg", 2), ("imitation", 2)]);
}
