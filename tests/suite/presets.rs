//! The presets, and the settings that they bring in, through the command.

use auxrl::{Config, PRESETS};

use crate::support::Sandbox;

#[test]
fn every_preset_is_a_sound_config_with_its_own_budget() {
    // That of imitation follows from its demonstrations.
    for (name, _) in PRESETS.iter().filter(|preset| preset.0 != "imitation") {
        let config = Config::from_toml(&format!("preset = '{name}'")).unwrap();
        config.check().unwrap();
        assert!(config.frames.is_some() && config.ppo.imitate == 0.0, "{name}");
        assert_eq!(
            config.aux.is_empty(),
            ["reward-only", "recipe", "gymnasium", "rdpg", "original"].contains(name)
        );
    }
}

#[test]
fn go_to_local_is_learnt_in_few_frames() {
    let sandbox = Sandbox::new();
    sandbox.run("train --preset few-frames --target-success 0.99 --out run");
    let summary = sandbox.summary("run");
    assert!(
        summary["confirmed_success"].is_f64() && summary["frames"].as_u64().unwrap() <= 50_000,
        "{summary}"
    );
}

#[test]
fn validations_spread_out_in_a_geometric_series() {
    let sandbox = Sandbox::new();
    sandbox.train("--frames 12800 --eval-every 1000 --eval-spacing 0.5 --out run");
    let validated: Vec<i64> = sandbox.log("run")["eval/success_rate"].iter().map(|point| point.0).collect();
    let due = [0, 1000_u64, 2000, 3000, 4500, 6750, 10_125, 12_800];
    assert_eq!(validated, due.map(|frames| frames.next_multiple_of(128) as i64));
}

#[test]
fn the_rolling_success_is_that_of_the_last_thousand_episodes() {
    let sandbox = Sandbox::new();
    // Every environment ends an episode at each step, so that one update of 1,000 frames fills the window.
    let flags =
        "--env BabyAI-GoToLocalS5N2-v0 --episode-cap 1 --steps 1 --width 8 --log-every 1 --eval-episodes 1";
    sandbox.run(&format!("train {flags} --envs 500 --frames 2500 --out run"));
    let log = sandbox.log("run");
    let each = &log["train/success_rate"];
    let rolling = &log["train/rolling_success_rate"];
    assert_eq!((each.len(), rolling.len()), (5, 4));
    for (pair, rolling) in each.windows(2).zip(rolling) {
        assert!(rolling.1 > 0.0 && (rolling.1 - (pair[0].1 + pair[1].1) / 2.0).abs() < 1e-6, "{each:?}");
    }
}

#[test]
fn mixed_levels_are_trained_on_and_not_scored() {
    let sandbox = Sandbox::new();
    sandbox.train("--frames 2k --out alone");
    // No episode of it is ever a success, and each ends at 100 steps.
    sandbox.train("--frames 2k --mix MiniGrid-Playground-v0 --mix-share 0.25 --log-every 1 --out mixed");
    assert!(sandbox.weights("alone", |_| true) != sandbox.weights("mixed", |_| true));
    assert_eq!(sandbox.summary("mixed")["levels"].as_object().unwrap().len(), 1);
    assert!(sandbox.log("mixed")["train/episode_length"].iter().all(|point| point.1 <= 36.0));
}

#[test]
fn settings_that_cannot_work_are_refused() {
    let sandbox = Sandbox::new();
    sandbox.train("--frames 1 --out plain");
    for (flags, cause) in [
        ("--env MiniGrid-Playground-v0 --imitate 1", "needs the label `expert_action`"),
        ("--preset boss --mix BabyAI-GoToLocl-v0", "mix: unknown level"),
        ("--env gym:CartPole-v1", "the `auxrl` command that the Python package installs"),
        ("--preset boss --mix-share 1", "leaves a level without any"),
        ("--preset boss --envs 8", "leaves a level without any"),
        ("--preset few-frames --imitate -1", "imitate is -1"),
        ("--preset few-frames --optimizer sgd", "not one of adam, muon"),
        ("--init plain --glance true", "keep its glance, which is false"),
    ] {
        sandbox.refuses(&format!("train {flags} --out run"), cause);
        assert!(!sandbox.path("run").exists());
    }
}
