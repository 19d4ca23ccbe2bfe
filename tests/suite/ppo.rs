use auxrl::agent::{Agent, OptimizerConfig, Player, evaluate};
use auxrl::aux::HeadSpecs;
use auxrl::burn::tensor::activation::log_softmax;
use auxrl::burn::tensor::{Device, Tensor};
use auxrl::envs::{GridEnv, Level};
use auxrl::nn::{Gradients, Matrix, NetworkConfig, Weights};
use auxrl::ppo::{Ppo, PpoConfig, PpoSettings, Rollout};
use auxrl::{Config, CoreKind, Env, Layer, Sequences, seeds};
use auxrl_core::Moments;

use crate::support::assert_near;
use crate::toys::{Counter, Treadmill};

const CORES: [CoreKind; 4] = [CoreKind::MinGru, CoreKind::Gru, CoreKind::Lstm, CoreKind::None];

fn sizes(envs: usize, steps: usize) -> PpoConfig {
    config_of(envs, steps, "")
}

/// `settings` are TOML lines, with commas between them.
fn config_of(envs: usize, steps: usize, settings: &str) -> PpoConfig {
    let mut config = Config { envs, steps, discount: 0.5, shards: 2, ..Config::default() };
    config.ppo = PpoSettings { epochs: 1, minibatches: 1, gae_lambda: 0.5, ..config.ppo };
    Layer::from_toml(&settings.replace(',', "\n")).unwrap().apply(&mut config).unwrap();
    config.ppo()
}

fn trainer<E: Env + Clone + 'static>(
    env: impl Fn() -> E + Sync,
    heads: &str,
    core: CoreKind,
    config: PpoConfig,
) -> Ppo {
    trainer_of(NetworkConfig { width: 16, core, ..Config::default().network() }, env, heads, config)
}

/// A network with every optional part.
fn full_network(core: CoreKind) -> NetworkConfig {
    NetworkConfig { width: 16, core, ..Config::from_toml("preset = 'boss'").unwrap().network() }
}

fn trainer_of<E: Env + Clone + 'static>(
    network: NetworkConfig,
    env: impl Fn() -> E + Sync,
    heads: &str,
    config: PpoConfig,
) -> Ppo {
    let spec = env().spec();
    let network = network.init(spec.observation, spec.actions, &mut seeds::stream(0, "test", &[]));
    let agent = Agent::new(network, spec.actions, &HeadSpecs::for_labels(heads, &spec.labels).unwrap(), 0);
    Ppo::new(agent, |_| Box::new(env()), config).unwrap()
}

fn rollout(env: Counter, steps: usize) -> Rollout {
    trainer(|| env.clone(), "", CoreKind::None, sizes(1, steps)).collect().unwrap()
}

fn level() -> GridEnv {
    GridEnv::new(Level::find("BabyAI-GoToLocalS5N2-v0").unwrap())
}

#[test]
fn every_prediction_meets_its_own_steps_label() {
    let mut ppo = trainer(Counter::default, "step,step@next,taken", CoreKind::MinGru, sizes(3, 4));
    for steps in [[0.0, 1.0, 2.0, 0.0], [1.0, 2.0, 3.0, 4.0], [0.0, 1.0, 2.0, 0.0]] {
        let rollout = ppo.collect_with_predictions().unwrap();
        let column = |head: &str, offset: f32| -> Vec<f32> {
            rollout.labels.labels(head).unwrap().iter().map(|label| label - offset).collect()
        };
        let want = steps.repeat(3);
        assert_eq!(rollout.observations.numbers(), want);
        assert_eq!(
            [column("step", 0.0), column("step@next", 1.0), column("taken", 101.0)],
            [want.as_slice(); 3]
        );

        // The predictions made step by step are those that a pass over the sequences gives for the same rows.
        let (features, _) = ppo
            .agent
            .network
            .forward(rollout.sequences(), rollout.hidden_state.clone().into_tensor(&Device::flex()));
        let again = Matrix::of(ppo.agent.aux.forward(features).outputs().clone().narrow(1, 0, 6));
        assert_eq!(rollout.labels.predictions("step").unwrap().as_slice().unwrap(), again.values());
        ppo.update(&rollout, 0.0).unwrap();
    }
}

#[test]
fn a_bad_label_names_the_environment_among_all_shards() {
    let made = std::sync::atomic::AtomicUsize::new(0);
    // The first one made only gives its spec.
    let make = || Counter {
        bad_label_at: (made.fetch_add(1, std::sync::atomic::Ordering::Relaxed) == 4).then_some(2),
        ..Counter::default()
    };
    let error = trainer(make, "step", CoreKind::None, sizes(4, 4)).collect().err().unwrap();
    assert!(error.to_string().contains("`step` in environment 3 at step 2 is 6"), "{error}");
}

#[test]
fn memory_does_not_survive_a_reset() {
    for core in CORES {
        let mut ppo = trainer(Counter::default, "", core, sizes(1, 6));
        let rollout = ppo.collect().unwrap();
        let network = &ppo.agent.network;
        let stale = Tensor::ones([1, network.hidden_size()], &Device::flex());
        let twice = Sequences {
            last_actions: &[None, Some(0), Some(1), None, Some(0), Some(1)],
            ..rollout.sequences()
        };
        let features = Matrix::of(network.forward(twice, stale.clone()).0);
        assert_eq!(features.select(&[0, 1, 2]).values(), features.select(&[3, 4, 5]).values());
        let unbroken =
            Matrix::of(network.forward(Sequences { last_actions: &[Some(0); 6], ..twice }, stale).0);
        assert_eq!(unbroken.row(3) == features.row(3), core == CoreKind::None);
    }
}

#[test]
fn the_first_probability_ratio_of_an_update_is_one() {
    for core in CORES {
        let mut ppo = trainer(level, "", core, sizes(6, 10));
        for _ in 0..5 {
            let rollout = ppo.collect().unwrap();
            let metrics = ppo.update(&rollout, 0.0).unwrap();
            assert_eq!((metrics["ppo/approx_kl"], metrics["ppo/clip_fraction"]), (0.0, 0.0), "{core:?}");
        }
    }
}

#[test]
fn a_time_limit_bootstraps_from_the_last_observation_unless_it_ends_the_task() {
    let cut = Counter { reward: 1.0, truncates: true, ..Counter::default() };
    // Without memory, step 3 of the second episode has the value of the first episode's last observation.
    let frames = rollout(cut.clone(), 8).batch.frames;
    assert_ne!(frames[6].value, frames[3].value);
    assert_near(frames[2].value_target.into(), f64::from(1.0 + 0.5 * frames[6].value), "target");
    for ended in [Counter { truncates: false, ..cut.clone() }, Counter { limit_ends_task: true, ..cut }] {
        assert_near(rollout(ended, 8).frames[2].value_target.into(), 1.0, "target");
    }
    assert!(level().spec().limit_ends_task);
}

/// The second episode, of five steps, earns another reward.
#[derive(Clone)]
struct Richer(Counter, f32);

impl Env for Richer {
    fn spec(&self) -> auxrl::EnvSpec {
        self.0.spec()
    }

    fn reset(&mut self, seed: u64) {
        self.0.reset(seed);
        self.0.reward = if self.0.length == 5 { self.1 } else { 1.0 };
    }

    fn step(&mut self, action: usize) -> auxrl::Step {
        self.0.step(action)
    }

    fn observe(&self) -> auxrl::Observation<'_> {
        self.0.observe()
    }
}

#[test]
fn advantages_do_not_cross_episodes() {
    let [poor, rich] = [0.0, 50.0].map(|reward| {
        let rollout =
            trainer(|| Richer(Counter::default(), reward), "", CoreKind::Gru, sizes(1, 6)).collect().unwrap();
        rollout.frames.iter().map(|frame| frame.value_target - frame.value).collect::<Vec<_>>()
    });
    assert_eq!(poor[..3], rich[..3]);
    assert_near((rich[3] - poor[3]).into(), 50.0 * (1.0 + 0.25 + 0.0625), "the later advantage");
}

#[test]
fn every_frame_is_used_once_an_epoch() {
    for (envs, minibatches, shards) in [(2, 2, 1), (7, 3, 2), (5, 2, 4)] {
        let config =
            config_of(envs, 8, &format!("minibatches = {minibatches}, shards = {shards}, epochs = 2"));
        let mut ppo = trainer(level, "obj_in_instr", CoreKind::MinGru, config);
        let rollout = ppo.collect().unwrap();
        assert_eq!(rollout.frames.len(), envs * 8);
        let prevalence = rollout.labels.labels("obj_in_instr").unwrap().mean().unwrap();
        assert!(prevalence > 0.0 && prevalence < 1.0);
        assert_near(
            ppo.update(&rollout, 0.0).unwrap()["aux/obj_in_instr/prevalence"],
            prevalence.into(),
            "prevalence",
        );
    }
}

#[test]
fn a_minibatch_of_one_frame_keeps_the_weights_finite() {
    let config = config_of(1, 1, "advantage_floor = 0.0");
    let mut ppo = trainer(Counter::default, "step,taken", CoreKind::Lstm, config);
    let before = Weights::of(&ppo.agent);
    for _ in 0..10 {
        let rollout = ppo.collect().unwrap();
        ppo.update(&rollout, 0.0).unwrap();
    }
    let after = Weights::of(&ppo.agent);
    assert!(after.are_finite() && after != before);
}

#[test]
fn validation_plays_the_same_episodes_on_any_number_of_environments() {
    let mut ppo = trainer(level, "", CoreKind::Gru, config_of(32, 16, "minibatches = 4, discount = 0.9"));
    for _ in 0..20 {
        let rollout = ppo.collect().unwrap();
        ppo.update(&rollout, 0.0).unwrap();
    }
    let play = |seeds, envs| evaluate(&ppo.agent, &|| Box::new(level()), seeds, envs).unwrap();
    let score = play(0..100, 1);
    assert!(score.episodes == 100 && score.success > 0.0 && score.success < 1.0, "{score:?}");
    assert_eq!(play(0..100, 64), score);
    let solved_alone: f64 = (0..100).map(|seed| play(seed..seed + 1, 1).success).sum();
    assert_eq!(solved_alone / 100.0, score.success);
}

#[test]
fn validation_skips_no_action_of_a_policy_that_goes_round_in_circles() {
    for (core, seed) in CORES.into_iter().flat_map(|core| (0..10).map(move |seed| (core, seed))) {
        let agent = trainer(Treadmill::default, "", core, sizes(1, 1)).agent;
        let score = evaluate(&agent, &|| Box::new(Treadmill::default()), seed..seed + 1, 1).unwrap();
        let mut env = Treadmill::default();
        let mut player = Player::new(agent, env.spec().observation);
        env.reset(seed);
        let rewards = (0..900).map(|_| {
            let action = player.act(env.observe()).unwrap().action;
            f64::from(env.step(action).reward)
        });
        assert_eq!(score.total_reward, rewards.sum::<f64>(), "{core:?} {seed}");
    }
}

#[test]
fn diagnostics_are_the_lengths_and_the_cosine_of_plain_gradients() {
    // With one step a sequence and neither value loss nor entropy, PPO's loss is minus the mean of advantage times
    // log-probability, whose gradient burn can work out from plain operations.
    let config =
        config_of(32, 1, "value_coef = 0.0, entropy = 0.0, entropy_boost = 0.0, advantage_floor = 1.0");
    let mut ppo = trainer(level, "see_door,see_obj=0.5", CoreKind::None, config);
    let rollout = ppo.collect().unwrap();
    let metrics = ppo.diagnose(&rollout, 0.0, 1..2);

    let device = Device::flex().autodiff();
    let advantages = Moments::of(rollout.frames.iter().map(|frame| frame.value_target - frame.value));
    let pulls = rollout.frames.iter().zip(&rollout.actions).flat_map(|(frame, &taken)| {
        let advantage = (frame.value_target - frame.value - advantages.mean as f32)
            / (advantages.deviation() as f32 + 1.0);
        (0..7).map(move |action| -advantage * f32::from(action == taken as usize) / 32.0)
    });
    let pulls = Matrix::new(pulls.collect(), 32, 7).into_tensor(&device);
    let labels = Matrix::new(rollout.labels.labels("see_obj").unwrap().iter().copied().collect(), 32, 1)
        .into_tensor(&device);
    let [policy, head] = [true, false].map(|of_policy| {
        let gradients = Gradients::of(&ppo.agent, |agent| {
            let (features, _) = agent.network.forward(rollout.sequences(), Tensor::zeros([32, 0], &device));
            let logit = agent.aux.forward(features.clone()).outputs().clone().narrow(1, 1, 1);
            match of_policy {
                true => (log_softmax(agent.actor_critic.forward(features).narrow(1, 0, 7), 1)
                    * pulls.clone())
                .sum(),
                false => (logit.clone().exp().log1p() - logit * labels.clone()).mean() * 0.5,
            }
        });
        gradients.only(&ppo.agent, |name| name.starts_with("network."))
    });
    let lengths = [&policy, &head].map(|gradients| gradients.dot(gradients).sqrt());
    assert!((metrics["ppo/shared_grad_norm"] / lengths[0] - 1.0).abs() < 0.01, "{metrics:?} {lengths:?}");
    assert!((metrics["aux/see_obj/grad_norm"] / lengths[1] - 1.0).abs() < 0.01, "{metrics:?} {lengths:?}");
    assert!(
        (metrics["aux/see_obj/grad_cosine"] - policy.dot(&head) / (lengths[0] * lengths[1])).abs() < 0.01
    );
    assert_eq!(metrics.len(), 4);
}

fn mini_boss() -> GridEnv {
    GridEnv::new(Level::find("BabyAI-MiniBossLevel-v0").unwrap())
}

#[test]
fn missions_of_many_phrases_are_learnt_from_as_they_were_acted_on() {
    // Short episodes put missions of different lengths in one sequence.
    let optimizer = OptimizerConfig { lr: 0.03, policy_lr_scale: 3.0, ..sizes(12, 10).optimizer };
    let config = PpoConfig { optimizer, ..config_of(12, 10, "episode_cap = 13") };
    for core in CORES {
        let mut ppo = trainer_of(full_network(core), mini_boss, "task", config);
        for _ in 0..8 {
            let rollout = ppo.collect().unwrap();
            assert_eq!(rollout.repeats.iter().any(|&count| count > 0), core != CoreKind::None);
            assert!(ppo.update(&rollout, 0.0).unwrap()["ppo/approx_kl"].abs() < 1e-9, "{core:?}");
        }
    }
}

#[test]
fn a_player_counts_repeats_as_validation_does() {
    let agent = trainer_of(full_network(CoreKind::Gru), mini_boss, "", sizes(1, 1)).agent;
    let score = evaluate(&agent, &|| Box::new(mini_boss()), 0..40, 7).unwrap();
    let mut env = mini_boss();
    let mut steps = 0_u32;
    let mut player = Player::new(agent, env.spec().observation);
    for seed in 0..40 {
        env.reset(seed);
        player.reset();
        steps += 1;
        while !env.step(player.act(env.observe()).unwrap().action).ends_episode() {
            steps += 1;
        }
    }
    // With no training at all, the counts keep it moving.
    assert!(score.success > 0.0 && score.length == f64::from(steps) / 40.0, "{score:?} {steps}");
}

#[test]
fn a_capped_episode_is_worth_its_last_observation_and_the_cap_grows() {
    let make = || GridEnv::new(Level::find("MiniGrid-Playground-v0").unwrap());
    // The cap gains a step in each update of ten frames.
    let capped = config_of(1, 10, "episode_cap = 5, episode_cap_growth = 100_000");
    let whole = trainer(make, "", CoreKind::Gru, sizes(1, 10)).collect().unwrap();
    let mut ppo = trainer(make, "", CoreKind::Gru, capped);
    let lengths =
        |rollout: &Rollout| rollout.episodes.iter().map(|(_, episode)| episode.length).collect::<Vec<_>>();
    let first = ppo.collect().unwrap();
    assert_eq!(lengths(&first), [5, 5]);
    assert_near(first.frames[4].value_target.into(), (0.5 * whole.frames[5].value).into(), "target");
    ppo.update(&first, 0.0).unwrap();
    assert_eq!(lengths(&ppo.collect().unwrap()), [6]);
}

#[test]
fn imitation_adds_a_fading_cross_entropy_with_the_bots_advice() {
    // With a vast floor, advantages vanish, which leaves the imitation term alone.
    let alone =
        config_of(32, 1, "value_coef = 0.0, entropy = 0.0, entropy_boost = 0.0, advantage_floor = 1e6");
    let mut ppo = trainer(
        level,
        "expert_action=0",
        CoreKind::None,
        PpoConfig { settings: PpoSettings { imitate: 4.0, imitate_final: 0.5, ..alone.settings }, ..alone },
    );
    let rollout = ppo.collect().unwrap();
    let device = Device::flex().autodiff();
    let labels = rollout.labels.labels("expert_action").unwrap();
    let advised =
        labels.iter().flat_map(|&label| (0..7).map(move |action| f32::from(action == label as usize)));
    let advised = Matrix::new(advised.collect(), 32, 7).into_tensor(&device);
    let mut surprise = 0.0;
    let gradients = Gradients::of(&ppo.agent, |agent| {
        let (features, _) = agent.network.forward(rollout.sequences(), Tensor::zeros([32, 0], &device));
        let loss =
            (log_softmax(agent.actor_critic.forward(features).narrow(1, 0, 7), 1) * advised).sum() / -32.0;
        surprise = Matrix::of(loss.clone()).values()[0];
        loss * 3.0
    });
    let metrics = ppo.update(&rollout, 0.5).unwrap();
    assert_near(metrics["ppo/imitation_coefficient"], 3.0, "the coefficient");
    assert_near(metrics["ppo/imitation_loss"], surprise.into(), "the loss");
    assert!((metrics["ppo/grad_norm"] / gradients.dot(&gradients).sqrt() - 1.0).abs() < 0.01, "{metrics:?}");
    assert!(ppo.update(&rollout, 0.5).unwrap()["ppo/imitation_loss"] < metrics["ppo/imitation_loss"]);
}
