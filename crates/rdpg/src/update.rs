//! One step of the critic and the actor, both from the same minibatch and the same weights.

use auxrl_core::{Means, Metrics};
use auxrl_nn::{Critic, Differentiator, History, Pace, Weights, follow};
use auxrl_train::{
    Agent, AgentOptimizer, Batch, Forward, Loss, Minibatch, ModuleOptimizer, OptimizerConfig, TrainError,
};

use crate::RdpgConfig;
use crate::loss::{actor_loss, critic_loss, td_targets};
use crate::replay::Frame;

/// What the names of the critic's weights start with.
pub const CRITIC: &str = "critic.";

#[derive(Clone)]
pub struct Networks {
    pub actor: Agent,
    pub critic: Critic,
}

pub struct Learner {
    pub networks: Networks,
    pub targets: Networks,
    pub actor_optimizer: AgentOptimizer,
    pub critic_optimizer: ModuleOptimizer,
    critic_metrics: Means,
    /// The seconds that a thread has spent waiting for the others in the critic's steps.
    waiting: f64,
}

/// A shard that the critic has been through.
struct Criticized {
    batch: Batch<Frame>,
    history: History,
    metrics: Means,
}

impl Learner {
    /// The target networks start as copies.
    pub fn new(networks: Networks, config: &RdpgConfig) -> Self {
        let of_actor =
            OptimizerConfig { lr: config.optimizer.lr * config.settings.actor_lr_scale, ..config.optimizer };
        Self {
            actor_optimizer: AgentOptimizer::new(&networks.actor, of_actor, config.shards),
            critic_optimizer: ModuleOptimizer::new(CRITIC, &networks.critic, &config.optimizer),
            critic_metrics: Means::default(),
            waiting: 0.0,
            targets: networks.clone(),
            networks,
        }
    }

    /// The critic steps at this `learning_rate`, and the actor as its optimiser has been scheduled.
    pub fn step(
        &mut self,
        replayed: &Batch<Frame>,
        learning_rate: f32,
        reward_scale: f32,
        config: &RdpgConfig,
    ) -> Result<(), TrainError> {
        let Networks { actor, critic } = &mut self.networks;
        let critic_before = critic.clone();
        let minibatch = replayed.all();
        let (shards, totals) = self.actor_optimizer.shards_of(&minibatch);

        let critic_gradients = |differentiator: &Differentiator, critic: &Critic, sequences| {
            let batch = minibatch.shard(sequences, &totals);
            let td_targets = td_targets(&self.targets, &batch, config.discount, reward_scale);
            let (gradients, (history, metrics)) = differentiator.gradients(critic, |critic| {
                let (q_values, history) = critic.forward(batch.sequences(), &batch.actions);
                let Loss { terms, metrics } = critic_loss(q_values, &td_targets, &batch);
                (terms, (history, metrics))
            });
            (gradients, Criticized { batch, history, metrics })
        };
        let hidden = config.optimizer.hidden_group(learning_rate, actor.network.precision());
        let groups = |_: &Critic, name: &str| Pace {
            l2: config.settings.l2,
            ..if name.starts_with("value.") { Pace::plain(learning_rate) } else { hidden }
        };
        let stepped = self.critic_optimizer.step(
            critic,
            &mut self.actor_optimizer.communicator,
            shards,
            critic_gradients,
            groups,
        )?;
        stepped.results.iter().for_each(|shard| self.critic_metrics.merge(&shard.metrics));
        self.critic_metrics.add("critic_grad_norm", stepped.grad_norm);
        self.waiting += stepped.waiting;

        self.actor_optimizer.step_on_shards(actor, stepped.results, |actor, differentiator, shard| {
            let loss = |actor: &Agent, forward: &Forward, batch: &Batch<Frame>| {
                actor_loss(actor, forward, &critic_before, &shard.history, batch)
            };
            differentiator.gradients(actor, |actor| actor.losses(&shard.batch, &loss))
        })?;
        self.targets.polyak_update(&self.networks, config.settings.tau);
        Ok(())
    }

    /// The metrics of the steps since the last call, and the seconds that a thread spent waiting for the others.
    pub fn take_metrics(&mut self) -> (Metrics, f64) {
        let optimized = self.actor_optimizer.take_metrics(&self.networks.actor);
        let mut metrics = optimized.losses.finish("rdpg");
        metrics.extend(optimized.heads);
        metrics.extend(std::mem::take(&mut self.critic_metrics).metrics("rdpg"));
        metrics.extend(
            optimized
                .grad_norms
                .metrics("rdpg")
                .into_values()
                .map(|norm| ("rdpg/actor_grad_norm".into(), norm)),
        );
        (metrics, optimized.waiting + std::mem::take(&mut self.waiting))
    }
}

impl Networks {
    /// Moves each weight the fraction `tau` of the way to that of `source`.
    pub fn polyak_update(&mut self, source: &Self, tau: f32) {
        follow(&mut self.actor, &source.actor, tau);
        follow(&mut self.critic, &source.critic, tau);
    }

    pub fn weights(&self) -> Weights {
        Weights::of(&self.actor).with(CRITIC, &self.critic)
    }

    pub fn load(&mut self, weights: &Weights) -> Result<(), TrainError> {
        weights.load_into(&mut self.actor)?;
        Ok(weights.part(CRITIC).load_into(&mut self.critic)?)
    }
}
