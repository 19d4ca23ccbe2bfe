//! Heads in an algorithm of your own, here a double DQN: `cargo run --release --example dqn -- [HEADS] [SEED]`.
//!
//! It balances CartPole from its last two places and angles, without their rates of change. The head predicts those
//! rates. The lines that heads add are marked with `+`.

use std::collections::{BTreeMap, VecDeque};

use auxrl::aux::{ExtraInfoCollector, HeadSpecs, Heads, LabelBatch, SupervisedLossUpdater};
use auxrl::core::{Env, Minibatches, Observation, seeds};
use auxrl::envs::{ControlEnv, ControlTask};
use auxrl::nn::math::argmax;
use auxrl::nn::{Adam, Gradients, Linear, Matrix, Pace, follow};
use burn::module::Module;
use burn::tensor::{Device, Int, Tensor, TensorData};
use rand::RngExt;

const FRAMES: usize = 100_000;
/// The steps between two rounds of learning, and the minibatches in a round.
const ROLLOUT: usize = 250;
const MINIBATCHES: usize = 64;
const BATCH: usize = 64;
const REPLAY: usize = 80_000;
const WIDTH: usize = 64;
const DISCOUNT: f32 = 0.99;

/// The cart's place and the pole's angle, and how they have changed since the step before.
type Input = [f32; 4];

#[derive(Module, Debug)]
struct QNetwork {
    layers: Vec<Linear>,
    values: Linear,
    heads: Heads, // +
}

struct Transition {
    input: Input,
    action: usize,
    reward: f32,
    /// `None` where the pole fell. A time limit does not end the task.
    next: Option<Input>,
    labels: Vec<f32>, // +
}

impl QNetwork {
    /// The last hidden layer.
    fn features(&self, inputs: impl Iterator<Item = Input>) -> Tensor<2> {
        let inputs: Vec<Input> = inputs.collect();
        let inputs = Matrix::new(inputs.concat(), inputs.len(), 4).into_tensor(&Device::flex());
        self.layers.iter().fold(inputs, |hidden, layer| layer.forward_relu(hidden))
    }

    fn values(&self, inputs: impl Iterator<Item = Input>) -> Matrix {
        Matrix::of(self.values.forward(self.features(inputs)))
    }

    fn act(&self, input: Input) -> usize {
        argmax(self.values([input].into_iter()).values())
    }

    /// The network picks each next action, and the target network values it.
    fn td_loss(&self, target: &Self, values: Tensor<2>, batch: &[&Transition]) -> Tensor<1> {
        let next = || batch.iter().map(|step| step.next.unwrap_or_default());
        let own = self.valid().values(next());
        let theirs = target.values(next());
        let ahead = |row: usize| batch[row].next.map_or(0.0, |_| theirs.row(row)[argmax(own.row(row))]);
        let goals = (0..BATCH).map(|row| (1.0 - DISCOUNT) * batch[row].reward + DISCOUNT * ahead(row));
        let goals = Matrix::new(goals.collect(), BATCH, 1).into_tensor(&values.device());
        let taken = TensorData::new(batch.iter().map(|step| step.action as i64).collect(), [BATCH, 1]);
        let taken = Tensor::<2, Int>::from_data(taken, &values.device());
        (values.gather(1, taken) - goals).square().mean() * 100.0
    }
}

/// `before` is the input of the step before, unless this one starts an episode.
fn input(env: &ControlEnv, before: Option<Input>) -> Input {
    let Observation::Mixed { numbers: &[place, angle], .. } = env.observe() else {
        unreachable!("it shows two numbers")
    };
    let now = [place, 10.0 * angle];
    let change =
        |index: usize| before.map_or(0.0, |before| (now[index] - before[index]) * [50.0, 5.0][index]);
    [now[0], now[1], change(0), change(1)]
}

/// The mean return of the best actions, on episodes that training never plays.
fn evaluate(network: &QNetwork, mut env: ControlEnv) -> f32 {
    let play = |seed: u64| {
        env.reset(seed);
        let mut seen = None;
        let mut steps = std::iter::repeat_with(|| env.step(network.act(*seen.insert(input(&env, seen)))));
        steps.position(|step| step.ends_episode()).map_or(0.0, |last| last as f32 + 1.0)
    };
    (seeds::EVALUATION..).take(20).map(play).sum::<f32>() / 20.0
}

fn main() -> anyhow::Result<()> {
    let mut env = ControlEnv::new(ControlTask::find("CartPoleNoVelocity-v1").expect("it is built in"));
    let aux = std::env::args().nth(1);
    let seed = std::env::args().nth(2).map_or(Ok(1), |seed| seed.parse())?;
    let specs = HeadSpecs::for_labels(aux.as_deref().unwrap_or("velocity"), &env.spec().labels)?; // +
    let mut collector = ExtraInfoCollector::new(&specs, ROLLOUT, 1); // +
    let mut updater = SupervisedLossUpdater::new(&specs); // +
    let labels = |env: &ControlEnv| vec![BTreeMap::from([("velocity", env.label("velocity"))])]; // +

    let random = &mut seeds::stream(seed, "dqn", &[]);
    let layers = [4, WIDTH].map(|inputs| Linear::new(inputs, WIDTH, 1.4, random)).into();
    let values = Linear::new(WIDTH, 2, 0.1, random);
    let heads = Heads::new(&specs, WIDTH, seed);
    let mut network = QNetwork { layers, values, heads }.valid();
    let mut target = network.clone();
    let mut adam = Adam::new(1e-6);
    let mut replay = VecDeque::new();
    let mut episodes = 0;
    let mut before = None;
    env.reset(seeds::training_episode(seed, 0, 0));

    for frames in (ROLLOUT..=FRAMES).step_by(ROLLOUT) {
        let progress = frames as f32 / FRAMES as f32;
        for step in 0..ROLLOUT {
            let now = input(&env, before);
            let explores = random.random::<f32>() < (1.0 - 5.0 * progress).max(0.05);
            let action = if explores { random.random_range(0..2) } else { network.act(now) };
            collector.record_labels(step, &labels(&env))?; // +
            let result = env.step(action);
            collector.record_after(step, &labels(&env))?; // +
            let next = (!result.terminated).then(|| input(&env, Some(now)));
            replay.push_back(Transition {
                input: now,
                action,
                reward: result.reward,
                next,
                labels: Vec::new(),
            });
            before = (!result.ends_episode()).then_some(now);
            if result.ends_episode() {
                episodes += 1;
                env.reset(seeds::training_episode(seed, 0, episodes));
            }
        }
        let collected = collector.finish()?; // +
        network.heads.adapt(&collected); // +
        for (row, step) in replay.range_mut(replay.len() - ROLLOUT..).enumerate() {
            step.labels = collected.select(&[row]).flatten(); // +
        }
        replay.drain(..replay.len().saturating_sub(REPLAY));

        for rows in
            Minibatches::new(0..replay.len(), BATCH)?.shuffled(seed, &[frames as u64]).take(MINIBATCHES)
        {
            let batch: Vec<&Transition> = rows.iter().map(|&row| &replay[row]).collect();
            let flat: Vec<f32> = batch.iter().flat_map(|step| step.labels.iter().copied()).collect(); // +
            let gradients = Gradients::of(&network, |network| {
                let features = network.features(batch.iter().map(|step| step.input));
                let values = network.values.forward(updater.watch(features.clone())); // +
                let labels = LabelBatch::from_flat(&specs, BATCH, &flat); // +
                network.td_loss(&target, values, &batch)
                    + updater.loss(&network.heads.forward(features), &labels) // +
            });
            adam.step(&mut network, vec![gradients], |_| Pace::plain(2e-3 * (1.0 - progress)), f32::MAX)?;
            follow(&mut target, &network, 0.03);
        }
        if frames % 10_000 == 0 {
            let r2 = updater
                .take_metrics()
                .get("aux/velocity/r2")
                .map_or(String::new(), |r2| format!(", velocity R² {r2:.2}")); // +
            println!("{frames} frames: return {:.0}{r2}", evaluate(&network, env.clone()));
        }
    }
    Ok(())
}
