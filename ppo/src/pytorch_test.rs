//! One whole update against PyTorch's. `scripts/ppo_fixture.py` makes the fixture, and holds the same sizes.

use std::collections::BTreeMap;
use std::sync::Arc;

use auxrl_aux::{ExtraInfoCollector, HeadSpecs, Predictions, SequenceBatch};
use auxrl_core::{Metrics, Observation, ObservationSpace, Observations, SymbolicSpace, Value, seeds};
use auxrl_nn::{CoreKind, Matrix, MissionKind, NetworkConfig, Precision, Weights};
use auxrl_train::{Agent, AgentOptimizer, Batch, Optimizer, OptimizerConfig, Outcome, Partition};
use burn::tensor::{Device, Tensor};

use crate::update::{objective, update};
use crate::{Frame, PpoConfig, PpoSettings, Rollout, advantage, ppo_loss};

/// The script's update is the one halfway through a run.
const CONFIG: PpoConfig = PpoConfig {
    seed: 0,
    envs: 5,
    partition: Partition { first: 0, pooled: None },
    steps: 4,
    shards: 2,
    discount: 0.9,
    optimizer: OptimizerConfig {
        lr: 0.02,
        lr_final: 0.0,
        optimizer: Optimizer::Adam,
        adam_epsilon: 1e-5,
        weight_decay: 0.0,
        max_grad_norm: 0.5,
        embedding_lr_scale: 1.5,
        policy_lr_scale: 0.5,
        head_lr_scale: 2.0,
    },
    normalize_rewards: false,
    settings: PpoSettings {
        epochs: 2,
        minibatches: 2,
        gae_lambda: 0.8,
        clip: 0.2,
        value_coef: 0.5,
        entropy: 0.05,
        entropy_boost: 0.2,
        advantage_floor: 0.1,
        imitate: 0.0,
        imitate_final: 0.0,
        episode_cap: 0,
        episode_cap_growth: 0,
    },
};
const SPACE: ObservationSpace = ObservationSpace::Symbolic(SymbolicSpace {
    shape: [2, 3],
    parts: [3, 2, 2],
    vocabulary: 4,
    max_words: 3,
    openers: &[],
    backdrops: &BACKDROPS,
});
/// Codes from 8 on are objects.
const BACKDROPS: [u8; 256] = {
    let mut table = SymbolicSpace::NO_BACKDROPS;
    table[8] = 0;
    table[9] = 0;
    table[10] = 1;
    table[11] = 1;
    table
};
const HEADS: &str = "flag:binary=0.5,kind:multiclass4=1,share:continuous01=2,place:continuous2=0.3";

type Arrays = BTreeMap<String, Vec<f32>>;

#[derive(serde::Deserialize)]
struct Case {
    core: String,
    rollout: Arrays,
    minibatches: Vec<Vec<usize>>,
    before: Arrays,
    after: Arrays,
    metrics: Metrics,
}

fn rollout(data: &Arrays, specs: &HeadSpecs) -> Rollout {
    let PpoConfig { envs, steps, .. } = CONFIG;
    let rows = envs * steps;
    let row = |name: &str, row: usize| data[name].chunks(data[name].len() / rows).nth(row).unwrap();
    let mut observations = Observations::zeros(SPACE, rows);
    for index in 0..rows {
        let [cells, mission] = ["cells", "words"]
            .map(|name| row(name, index).iter().map(|&code| code as u8).collect::<Vec<_>>());
        observations.set(index, Observation::Symbolic { cells: &cells, mission: &mission }).unwrap();
    }
    let mut collector = ExtraInfoCollector::new(specs, steps, envs);
    for step in 0..steps {
        let info = |env: usize| {
            let index = env * steps + step;
            let names = specs.iter().map(|head| head.name.as_str());
            let label =
                |name| (data[&format!("{name}_present")][index] == 1.0).then(|| row(name, index).to_vec());
            names.map(|name| (name, Value::from(label(name)))).collect::<BTreeMap<_, _>>()
        };
        let predictions = Predictions::new(Tensor::zeros([envs, specs.outputs()], &Device::flex()));
        collector.record(step, &(0..envs).map(info).collect::<Vec<_>>(), &predictions).unwrap();
    }
    let frame = |row: usize| Frame {
        log_prob: data["log_probabilities"][row],
        value: data["values"][row],
        ..Frame::default()
    };
    let sequences = SequenceBatch {
        steps,
        observations,
        last_actions: data["last_actions"].iter().map(|&action| (action as u32).checked_sub(1)).collect(),
        repeats: Vec::new(),
        hidden_state: Matrix::new(data["memory"].clone(), envs, data["memory"].len() / envs),
        actions: data["actions"].clone(),
        rewards: data["rewards"].clone(),
        is_learnt: vec![true; rows],
        labels: collector.finish().unwrap(),
        learnt_in_minibatch: rows,
    };
    Rollout {
        batch: Batch { sequences, frames: (0..rows).map(frame).collect() },
        outcomes: data["ends"]
            .iter()
            .map(|&ends| Outcome { ends_episode: ends == 1.0, ..Outcome::default() })
            .collect(),
        truncations: Vec::new(),
        ends: data["last_values"].clone(),
        episodes: Vec::new(),
    }
}

#[test]
fn an_update_matches_pytorch_with_every_core() {
    let cases: Vec<Case> = serde_json::from_str(include_str!("../data/pytorch_update.json")).unwrap();
    let cores = [
        ("mingru", CoreKind::MinGru),
        ("gru", CoreKind::Gru),
        ("lstm", CoreKind::Lstm),
        ("none", CoreKind::None),
    ];
    for (name, core) in cores {
        let case = cases.iter().find(|case| case.core == name).unwrap();
        let specs = HEADS.parse().unwrap();
        let network = NetworkConfig {
            width: 6,
            core,
            mission: MissionKind::Ordered,
            object_gain: 3.0,
            last_action: true,
            repeat_penalty: 0.0,
            glance: false,
            precision: Precision::F32,
        }
        .init(SPACE, 3, &mut seeds::stream(0, "", &[]));
        let mut agent = Agent::new(network, 3, &specs, 0);
        let mut weights = Weights::of(&agent);
        for (name, values) in &case.before {
            weights.0.get_mut(name).expect(name).values = values.clone();
        }
        weights.load_into(&mut agent).unwrap();
        assert_eq!(auxrl_nn::trainable_count(&agent), case.before.values().map(Vec::len).sum::<usize>());

        let mut rollout = rollout(&case.rollout, &specs);
        advantage::estimate(&mut rollout, 1.0, &CONFIG);
        let moments = advantage::moments(&rollout);
        advantage::normalize(&mut rollout, moments, CONFIG.settings.advantage_floor);
        let loss = objective(Arc::new(ppo_loss), CONFIG.coefficients(0.5, moments.deviation() as f32), false);
        let mut optimizer = AgentOptimizer::new(&agent, CONFIG.optimizer, CONFIG.shards);
        optimizer.schedule(&mut agent, 0.5).unwrap();
        update(
            &mut agent,
            &mut optimizer,
            &rollout,
            case.minibatches.chunks(CONFIG.settings.minibatches),
            &loss,
        )
        .unwrap();
        let optimized = optimizer.take_metrics(&agent);
        let mut metrics = optimized.losses.finish("ppo");
        metrics.extend(optimized.grad_norms.metrics("ppo"));

        for (tag, want) in &case.metrics {
            assert!(
                (metrics[tag] - want).abs() < 1e-4 * want.abs().max(1.0),
                "{name} {tag}: {} for {want}",
                metrics[tag]
            );
        }
        // Four steps move a weight by about 0.04.
        let weights = Weights::of(&agent);
        for (parameter, want) in &case.after {
            for (got, want) in weights.0[parameter].values.iter().zip(want) {
                assert!((got - want).abs() < 2e-5, "{name} {parameter}: {got} for {want}");
            }
        }
    }
}

#[test]
fn every_sequence_is_used_once_an_epoch() {
    for (envs, parts) in [(2, 1), (2, 2), (7, 3), (256, 8)] {
        let all = Partition::default().minibatches(envs, 3, parts, 0, 0).unwrap();
        assert_eq!(all.len(), 3 * parts);
        for epoch in all.chunks(parts) {
            let mut used = epoch.concat();
            used.sort_unstable();
            assert_eq!(used, (0..envs).collect::<Vec<_>>());
        }
    }
    assert!(PpoConfig { envs: 1, ..CONFIG }.check().is_err());
}
