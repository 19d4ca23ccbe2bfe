//! Two steps against PyTorch's. `scripts/rdpg_fixture.py` makes the fixture, and holds the same settings.

use std::collections::BTreeMap;

use auxrl_aux::{HeadSpecs, LabelBatch, SequenceBatch};
use auxrl_core::{Metrics, Observation, ObservationSpace, Observations, seeds};
use auxrl_nn::{CoreKind, Critic, Matrix, MissionKind, NetworkConfig, NetworkParts, Precision};
use auxrl_train::{Agent, Batch, Optimizer, OptimizerConfig, Partition};
use burn::tensor::Device;

use crate::replay::Frame;
use crate::update::{Learner, Networks};
use crate::{RdpgConfig, RdpgSettings};

pub const CONFIG: RdpgConfig = RdpgConfig {
    seed: 0,
    envs: 1,
    partition: Partition { first: 0, pooled: None },
    steps: 5,
    shards: 2,
    replay_depth: 100,
    optimizer: OptimizerConfig {
        lr: 0.02,
        lr_final: 1.0,
        optimizer: Optimizer::Adam,
        adam_epsilon: 1e-3,
        weight_decay: 0.0,
        max_grad_norm: 0.7,
        embedding_lr_scale: 1.0,
        policy_lr_scale: 1.0,
        head_lr_scale: 1.0,
    },
    normalize_rewards: false,
    discount: 0.9,
    settings: RdpgSettings {
        minibatches: 2,
        batch: 3,
        warmup: 0,
        noise: 0.0,
        replay_frames: None,
        burn_in: 1,
        actor_lr_scale: 0.5,
        tau: 0.3,
        l2: 0.05,
        output_range: 0.0,
    },
};
const NETWORK: NetworkConfig = NetworkConfig {
    width: 6,
    core: CoreKind::Gru,
    mission: MissionKind::Bag,
    object_gain: 1.0,
    last_action: false,
    repeat_penalty: 0.0,
    glance: false,
    precision: Precision::F32,
};
const SPACE: ObservationSpace = ObservationSpace::Vector(3);
const ROWS: usize = CONFIG.steps * CONFIG.settings.batch;

type Arrays = BTreeMap<String, Vec<f32>>;

#[derive(serde::Deserialize)]
struct Case {
    arrays: Arrays,
    before: Arrays,
    after: Arrays,
    targets: Arrays,
    metrics: Metrics,
}

fn case() -> (Case, Networks, Batch<Frame>) {
    let case: Case = serde_json::from_str(include_str!("../data/pytorch_step.json")).unwrap();
    let specs: HeadSpecs = "velocity:continuous2=0.4".parse().unwrap();
    let stream = &mut seeds::stream(0, "", &[]);
    let actor = Agent::new(NETWORK.init(SPACE, 1, stream), 2, &specs, 0).deterministic();
    let mut networks =
        Networks { actor, critic: Critic::new(&NETWORK, NetworkParts::default(), SPACE, 2, stream) };
    let mut weights = networks.weights();
    for (name, weight) in weights.0.iter_mut().filter(|(name, _)| !name.ends_with("statistics")) {
        weight.values = case.before[name].clone();
    }
    networks.load(&weights).unwrap();

    let data = &case.arrays;
    let mut observations = Observations::zeros(SPACE, ROWS);
    for (row, numbers) in data["observations"].chunks(3).enumerate() {
        observations.set(row, Observation::Vector(numbers.into())).unwrap();
    }
    let is_learnt: Vec<bool> = data["learnt"].iter().map(|&learnt| learnt == 1.0).collect();
    let labels =
        (0..2 * ROWS).map(|index| if is_learnt[index / 2] { data["labels"][index] } else { f32::NAN });
    let sequences = SequenceBatch {
        steps: CONFIG.steps,
        observations,
        last_actions: data["keeps"].iter().map(|&keeps| (keeps == 1.0).then_some(0)).collect(),
        repeats: Vec::new(),
        hidden_state: Matrix::zeros(CONFIG.settings.batch, networks.actor.network.hidden_size()),
        actions: data["actions"].clone(),
        // The rewards are doubled here, and halved by the scale.
        rewards: data["rewards"].iter().map(|reward| 2.0 * reward).collect(),
        labels: LabelBatch::from_flat(&specs, ROWS, &labels.collect::<Vec<_>>()),
        learnt_in_minibatch: is_learnt.iter().filter(|&&is_learnt| is_learnt).count(),
        is_learnt,
    };
    let frames = data["goes_on"].iter().map(|&goes_on| Frame { is_terminal: goes_on == 0.0 }).collect();
    (case, networks, Batch { sequences, frames })
}

fn assert_close(got: &[f32], want: &[f32], what: &str) {
    assert_eq!(got.len(), want.len());
    got.iter()
        .zip(want)
        .for_each(|(got, want)| assert!((got - want).abs() < 2e-5, "{what}: {got} for {want}"));
}

#[test]
fn action_gradients_match_pytorch() {
    let (case, Networks { critic, .. }, batch) = case();
    let chosen = Matrix::new(case.arrays["chosen"].clone(), ROWS, 2)
        .into_tensor(&Device::flex().autodiff())
        .require_grad();
    let history = critic.history(batch.sequences(), &batch.actions);
    let q_values = critic.q_instead(&history, batch.sequences(), chosen.clone());
    let gradients = Matrix::of(chosen.grad(&q_values.sum().backward()).unwrap());
    assert_close(gradients.values(), &case.arrays["action_gradients"], "an action's gradient");
}

#[test]
fn steps_of_the_critic_the_actor_and_their_targets_match_pytorch() {
    let (case, networks, batch) = case();
    let mut learner = Learner::new(networks, &CONFIG);
    for _ in 0..CONFIG.settings.minibatches {
        learner.step(&batch, CONFIG.optimizer.lr, 2.0, &CONFIG).unwrap();
    }
    let (metrics, _) = learner.take_metrics();
    case.metrics.iter().for_each(|(tag, &want)| assert_close(&[metrics[tag] as f32], &[want as f32], tag));
    // Two steps move a weight by up to 0.04.
    for (got, want) in [(learner.networks.weights(), &case.after), (learner.targets.weights(), &case.targets)]
    {
        want.iter().for_each(|(name, want)| assert_close(&got.0[name].values, want, name));
    }
}
