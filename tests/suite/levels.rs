use std::collections::{BTreeSet, HashMap};
use std::hash::{DefaultHasher, Hash, Hasher};

use auxrl::envs::{GridEnv, Level, class_name};
use auxrl::{Env, Step, seeds};
use auxrl_core::Observations;
use rand::RngExt;

/// The labels that Minigrid's own state defines, in the order of `scripts/level_digests.py`.
const DIGESTED: [&str; 6] =
    ["seen_state", "visit_proportion", "see_door", "see_obj", "in_front_of_what", "obj_in_instr"];

fn level(id: &str) -> GridEnv {
    GridEnv::with_all_labels(Level::find(id).unwrap())
}

fn number(env: &GridEnv, label: &str) -> Option<f32> {
    env.label(label).number()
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
        let mut env = level(id);
        let mut hasher = crc32fast::Hasher::new();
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
    let in_minigrid = Level::all().map(|level| level.id).filter(|&id| id != "BabyAI-PutNext-v0");
    assert_eq!(digested, in_minigrid.collect());
}

#[test]
fn put_next_has_the_maze_of_go_to_and_twice_its_time() {
    let mut put_next = level("BabyAI-PutNext-v0");
    let mut go_to = level("BabyAI-GoTo-v0");
    let mut shared = 0;
    for seed in 0..50 {
        put_next.reset(seed);
        go_to.reset(seed);
        assert!(put_next.mission_text().starts_with("put ") && put_next.mission_text().contains(" next to "));
        shared += usize::from(put_next.image() == go_to.image());
        assert_eq!((1..).find(|_| put_next.step(6).ends_episode()), Some(2 * 576));
    }
    // A layout is drawn again where the mission is already done.
    assert!(shared >= 40, "{shared}");
}

#[test]
fn the_missions_labels_say_what_its_words_do() {
    let mut env = level("BabyAI-PutNextLocal-v0");
    let said = |env: &GridEnv| {
        ["task", "target_color", "target_type"]
            .map(|label| class_name(label, number(env, label).unwrap() as usize))
    };
    for seed in 0..50 {
        env.reset(seed);
        let mission = env.mission_text();
        let mut phases = vec![said(&env)];
        while !env.step(env.bot_action().unwrap() as usize).ends_episode() {
            phases.push(said(&env));
        }
        let words: Vec<&str> = mission.split(' ').collect();
        assert_eq!(phases[0], ["fetch", words[2], words[3]], "{mission}");
        assert_eq!(phases[phases.len() - 1], ["put down", words[7], words[8]], "{mission}");
    }
}

#[test]
fn the_labels_of_locks_lead_from_the_key_to_its_door() {
    let mut env = level("BabyAI-UnlockPickupDist-v1");
    let key = 5;
    let door = 4;
    let locked = 2;
    let mut leads = BTreeSet::new();
    for seed in 0..100 {
        env.reset(seed);
        let mut color = None;
        loop {
            let image = env.image();
            let cells = image.as_flattened();
            color = cells
                .iter()
                .find(|cell| cell[0] == door)
                .map_or(color, |cell| (cell[2] == locked).then_some(cell[1]));
            assert_eq!(number(&env, "locked_color"), Some(color.unwrap_or(6).into()));
            let next = color.map(|color| {
                if image[3][6] == [key, color, 0] { [door, color, locked] } else { [key, color, 0] }
            });
            let shown = cells.get(number(&env, "unlock_cell").unwrap() as usize).copied();
            assert_eq!(shown, next.filter(|next| cells.contains(next)));
            leads.extend(shown.map(|cell| cell[0]));
            if env.step(env.bot_action().unwrap() as usize).ends_episode() {
                break;
            }
        }
    }
    assert_eq!(leads, [key, door].into());
}

#[test]
fn the_bot_earns_a_reward_on_every_level_with_a_goal() {
    // In these, a ball can land on a key, and leave no solution.
    let flawed = ["2Dlhb-v0", "1Q-v0", "2Q-v0", "Full-v0"].map(|id| format!("MiniGrid-ObstructedMaze-{id}"));
    for level in Level::all().filter(|level| !level.id.contains("Playground")) {
        let mut env = GridEnv::with_all_labels(level);
        let unsolved = (0..80).filter(|&seed| {
            env.reset(seed);
            !follow_bot(&mut env).is_some_and(|step| step.reward > 0.0)
        });
        let unsolved: Vec<u64> = unsolved.collect();
        let allowed = if flawed.iter().any(|id| id == level.id) { 16 } else { 0 };
        assert!(unsolved.len() <= allowed, "{}, seeds {unsolved:?}", level.id);
    }
}

#[test]
fn a_seeded_reset_gives_the_same_episode_whatever_came_before() {
    for level in Level::all() {
        let play = |env: &mut GridEnv, seed: u64| -> Vec<_> {
            let spec = env.spec();
            let mut stream = seeds::stream(seed, "play", &[]);
            env.reset(seed);
            let mut ended = false;
            let steps = (0..60).map_while(|_| {
                let step = (!ended).then(|| env.step(stream.random_range(0..spec.actions)))?;
                ended = step.ends_episode();
                let labels: Vec<_> =
                    spec.labels.iter().map(|label| (label.kind, number(env, &label.name))).collect();
                assert!(labels.iter().all(|&(kind, label)| label.is_none_or(|label| kind.admits(label))));
                Some((step, env.image(), env.mission_text(), labels))
            });
            steps.collect()
        };
        let mut used = GridEnv::with_all_labels(level);
        for seed in [5, 0, 5, 77, 3] {
            assert!(
                play(&mut used, seed) == play(&mut GridEnv::with_all_labels(level), seed),
                "{}",
                level.id
            );
        }
    }
}

#[test]
fn every_reset_ends() {
    let resets = std::env::var("AUXRL_RESETS").map_or(2000, |count| count.parse().unwrap());
    for level in Level::all() {
        let mut env = GridEnv::new(level);
        let mut observations = Observations::zeros(env.spec().observation, 1);
        for seed in 0..resets {
            env.reset(seed);
            assert!(observations.set(0, env.observe()).is_ok(), "{}, seed {seed}", level.id);
        }
    }
}

#[test]
fn the_bot_uses_only_what_has_been_seen() {
    // Episodes that have looked the same so far must get the same advice, whatever is hidden in them.
    for id in [
        "MiniGrid-MemoryS9-v0",
        "MiniGrid-DoorKey-8x8-v0",
        "BabyAI-GoToRedBallNoDists-v0",
        "BabyAI-GoToObjMazeS4R2-v0",
        "BabyAI-FindObjS5-v0",
    ] {
        let mut env = level(id);
        let mut advice = HashMap::new();
        let mut repeats = 0;
        for seed in 0..20_000 {
            env.reset(seed);
            let mut history = DefaultHasher::new();
            env.mission_text().hash(&mut history);
            while let Some(action) = env.bot_action() {
                env.image().hash(&mut history);
                let earlier = advice.insert(history.finish(), action);
                assert!(earlier.is_none_or(|earlier| earlier == action), "{id}, seed {seed}");
                repeats += usize::from(earlier.is_some());
                env.step(action as usize);
            }
        }
        assert!(repeats > 500, "{id}");
    }
}

#[test]
fn a_target_is_remembered_once_it_has_left_the_view() {
    let mut env = level("BabyAI-GoToLocal-v0");
    let labels =
        |env: &GridEnv| ["target_cell", "target_seen", "target_direction"].map(|label| number(env, label));
    // The ball is three cells ahead. It shows at the view's edge after one turn, and not after two.
    assert_eq!(labels(&env), [Some(24.0), Some(1.0), None]);
    let explored = number(&env, "explored").unwrap();
    let in_view = env.image().as_flattened().iter().filter(|cell| cell[0] != 0).count();
    assert_eq!(explored, in_view as f32 / 64.0);
    env.step(0);
    env.step(0);
    assert_eq!(labels(&env), [Some(49.0), Some(1.0), Some(2.0)]);
    assert!(number(&env, "explored").unwrap() > explored);
    // Facing south, a step takes it out of view, on the agent's right.
    env.step(1);
    env.step(2);
    assert_eq!(labels(&env), [Some(49.0), Some(1.0), Some(1.0)]);
    assert_eq!(labels(&level("MiniGrid-MultiRoom-N6-v0")), [Some(49.0), Some(0.0), None]);
}

#[test]
fn the_bot_recovers_from_a_learners_mess() {
    for id in ["GoToLocal", "PickupLoc", "PickupDist", "PutNextLocal", "PutNextLocalS5N3", "PutNextLocalS6N4"]
    {
        let mut env = level(&format!("BabyAI-{id}-v0"));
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
fn the_bot_recovers_in_mazes_with_keys() {
    for id in [
        "BabyAI-BossLevel-v0",
        "BabyAI-UnlockToUnlock-v0",
        "BabyAI-KeyInBox-v0",
        "MiniGrid-ObstructedMaze-2Q-v2",
    ] {
        let mut env = level(id);
        for seed in 0..200 {
            env.reset(seed);
            let mut stream = seeds::stream(seed, "mess", &[]);
            let mut stumble = |env: &mut GridEnv| {
                let advised = env.bot_action().expect("there is advice") as usize;
                env.step(if stream.random() { advised } else { stream.random_range(0..5) }).ends_episode()
            };
            if !(0..80).any(|_| stumble(&mut env)) {
                assert!(follow_bot(&mut env).is_some_and(|step| step.reward > 0.0), "{id}, seed {seed}");
            }
        }
    }
}

#[test]
fn the_bots_labels_follow_its_path() {
    // Minigrid's seed 0 has the green ball three cells straight ahead.
    let mut env = level("BabyAI-GoToLocal-v0");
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
    let mut env = level("BabyAI-PickupDist-v0");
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
