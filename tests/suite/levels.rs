use std::collections::BTreeSet;

use auxrl::envs::{GridEnv, Level};
use auxrl::{Env, Step, Value, seeds};
use rand::RngExt;

/// The labels that Minigrid's own state defines, in the order of `scripts/level_digests.py`.
const DIGESTED: [&str; 6] =
    ["seen_state", "visit_proportion", "see_door", "see_obj", "in_front_of_what", "obj_in_instr"];

fn with_all_labels(level: &'static Level) -> GridEnv {
    let mut env = GridEnv::new(level);
    let labels = env.spec().labels;
    env.want_labels(&labels.iter().map(|label| label.name.as_str()).collect::<Vec<_>>());
    env
}

fn number(env: &GridEnv, label: &str) -> Option<f32> {
    if let Value::Number(number) = env.label(label) { Some(number) } else { None }
}

/// Follows the bot until the episode or its advice ends.
fn follow_bot(env: &mut GridEnv) -> Option<Step> {
    loop {
        let step = env.step(env.bot_action()? as usize);
        if step.ends_episode() {
            return Some(step);
        }
    }
}

#[test]
fn episodes_are_minigrids() {
    let mut digested = BTreeSet::new();
    for line in include_str!("../data/level_digests.txt").lines() {
        let [id, seed, want, actions] = line.split(' ').collect::<Vec<_>>()[..] else { panic!("{line}") };
        let (mut env, mut hasher) = (with_all_labels(Level::find(id).unwrap()), crc32fast::Hasher::new());
        env.reset(seed.parse().unwrap());
        for action in [None].into_iter().chain(actions.bytes().map(Some)) {
            let step = action.map_or_else(Step::default, |action| env.step(usize::from(action - b'0')));
            hasher.update(env.image().as_flattened().as_flattened());
            hasher.update(env.mission_text().as_bytes());
            let numbers =
                [step.reward, step.terminated.into(), step.truncated.into(), env.direction().into()];
            let labels = DIGESTED.iter().filter_map(|label| number(&env, label));
            numbers.into_iter().chain(labels).for_each(|number| hasher.update(&number.to_le_bytes()));
        }
        assert_eq!(format!("{:08x}", hasher.finalize()), want, "{id}, seed {seed}");
        digested.insert(id);
    }
    assert_eq!(digested, Level::all().map(|level| level.id).collect());
}

#[test]
fn the_bot_earns_a_reward_on_every_level() {
    for level in Level::all() {
        let mut env = with_all_labels(level);
        for seed in 0..300 {
            env.reset(seed);
            assert!(follow_bot(&mut env).is_some_and(|step| step.reward > 0.0), "{}, seed {seed}", level.id);
        }
    }
}

#[test]
fn the_bot_recovers_from_a_learners_mess() {
    for id in ["GoToLocal", "PickupLoc", "PickupDist", "PutNextLocal", "PutNextLocalS5N3", "PutNextLocalS6N4"]
    {
        let mut env = with_all_labels(Level::find(&format!("BabyAI-{id}-v0")).unwrap());
        for seed in 0..3000 {
            env.reset(seed);
            // No toggling, since an opened box is gone, and early enough to leave the bot time.
            let mut stream = seeds::stream(seed, "mess", &[]);
            let steps = if id.starts_with("PutNextLocal") && !id.contains("S5") { 35 } else { 20 };
            if !(0..steps).any(|_| env.step(stream.random_range(0..5)).ends_episode()) {
                assert!(follow_bot(&mut env).is_some_and(|step| step.reward > 0.0), "{id}, seed {seed}");
            }
        }
    }
}

#[test]
fn the_bots_labels_follow_its_path() {
    // Minigrid's seed 0 has the green ball three cells straight ahead.
    let mut env = with_all_labels(Level::find("BabyAI-GoToLocal-v0").unwrap());
    env.reset(0);
    assert_eq!((env.mission_text().as_str(), env.image()[3][3]), ("go to the green ball", [6, 1, 0]));
    let labels = |env: &GridEnv| {
        ["expert_action", "steps_to_go", "target_cell", "bot_action"].map(|label| number(env, label))
    };
    assert_eq!(labels(&env), [Some(2.0), Some(2.0), Some(24.0), None]);
    env.step(0);
    assert_eq!(labels(&env), [Some(1.0), Some(3.0), Some(48.0), Some(0.0)]);
    env.step(1);
    env.step(2);
    assert_eq!(labels(&env), [Some(2.0), Some(1.0), Some(25.0), Some(1.0)]);
    assert!(env.step(2).reward > 0.0);
    assert_eq!(labels(&env), [None, None, Some(26.0), Some(1.0)]);
}

#[test]
fn the_bot_has_no_advice_once_the_wanted_box_is_opened() {
    let mut env = with_all_labels(Level::find("BabyAI-PickupDist-v0").unwrap());
    (0..).find(|&seed| {
        env.reset(seed);
        env.mission_text() == "pick up the box"
    });
    while let Some(action @ 0..=2) = env.bot_action().map(|action| action as usize) {
        env.step(action);
    }
    assert_eq!(number(&env, "expert_action"), Some(3.0));
    env.step(5);
    assert_eq!(
        ["expert_action", "steps_to_go", "target_cell"].map(|label| number(&env, label)),
        [None, None, Some(49.0)]
    );
}
