//! The one optimiser step of all the algorithms. Threads, shards, learners and ranks are behind it.

use std::ops::Range;

use auxrl_aux::{Balancer, HeadMetrics, SequenceBatch, Totals};
use auxrl_core::{Means, Metrics, Moments, Observations, split_evenly};
use auxrl_nn::{
    Adam, Differentiator, Gradients, NamedParameter, Pace, Weights, parallel, replace_parameters,
};
use burn::module::Module;

use crate::diagnostics::GradientDiagnostics;
use crate::head_gradients::Readers;
use crate::{Agent, Batch, Communicator, LossFn, LossMetrics, Minibatch, OptimizerConfig, Place, TrainError};

/// The optimiser of one module, whose gradients come in shards.
pub struct ModuleOptimizer {
    /// What the names of the module's weights start with.
    prefix: &'static str,
    differentiator: Differentiator,
    adam: Adam,
    max_grad_norm: f32,
}

/// The results of an optimiser step.
pub struct Stepped<R> {
    /// For each shard.
    pub results: Vec<R>,
    /// The gradient's global norm, before clipping.
    pub grad_norm: f32,
    /// The seconds that a thread spent waiting for the others.
    pub waiting: f64,
}

impl ModuleOptimizer {
    pub fn new(prefix: &'static str, module: &impl Module, config: &OptimizerConfig) -> Self {
        let adam = Adam::new(config.adam_epsilon);
        Self {
            prefix,
            differentiator: Differentiator::new(module),
            adam,
            max_grad_norm: config.max_grad_norm,
        }
    }

    /// Takes one step on the sum of the shards' `gradients`, which threads work out side by side. `groups` gives the
    /// parameter group of each name.
    pub fn step<M: Module + Sync, S: Send, R: Send>(
        &mut self,
        module: &mut M,
        communicator: &mut Communicator,
        shards: Vec<S>,
        gradients: impl Fn(&Differentiator, &M, S) -> (Gradients, R) + Sync,
        groups: impl Fn(&M, &str) -> Pace,
    ) -> Result<Stepped<R>, TrainError> {
        let (each, sharing) = parallel::map(shards, |shard| gradients(&self.differentiator, module, shard));
        let (gradients, results) = each.into_iter().unzip();
        let mut parameters = NamedParameter::all_of(module, |name| groups(module, name));
        let grad_norm =
            communicator.step(self.prefix, &mut parameters, &mut self.adam, gradients, self.max_grad_norm)?;
        replace_parameters(module, parameters.into_iter().map(|parameter| parameter.values).collect());
        Ok(Stepped { results, grad_norm, waiting: sharing.idle })
    }

    pub fn adam(&self) -> &Adam {
        &self.adam
    }

    /// `weights` are those of the whole trainer.
    pub fn restore(&mut self, adam: Adam, weights: &Weights) -> Result<(), TrainError> {
        adam.check(&weights.part(self.prefix))?;
        self.adam = adam;
        Ok(())
    }
}

/// Minimises an algorithm's loss together with the auxiliary tasks', and keeps their metrics.
pub struct AgentOptimizer {
    pub communicator: Communicator,
    pub module: ModuleOptimizer,
    pub balancer: Balancer,
    /// While this is set, each step is the first on its frames, and so measures the heads' skill.
    pub are_frames_fresh: bool,
    config: OptimizerConfig,
    shards: usize,
    learning_rate: f32,
    losses: LossMetrics,
    grad_norms: Means,
    waiting: f64,
}

/// What an optimiser has measured since it was last asked.
pub struct Optimized {
    pub losses: LossMetrics,
    /// Each head's skill, and its weight if that varies.
    pub heads: Metrics,
    /// The mean of `grad_norm`.
    pub grad_norms: Means,
    /// The seconds that a thread spent waiting for the others.
    pub waiting: f64,
}

impl AgentOptimizer {
    /// A minibatch is cut into this many `shards`. They decide the order of sums, so threads change no result.
    pub fn new(agent: &Agent, config: OptimizerConfig, shards: usize) -> Self {
        Self {
            communicator: Communicator::default(),
            module: ModuleOptimizer::new("", agent, &config),
            balancer: Balancer::default(),
            are_frames_fresh: false,
            learning_rate: config.lr,

            config,
            shards,
            losses: LossMetrics::default(),
            grad_norms: Means::default(),
            waiting: 0.0,
        }
    }

    /// Moves the learning rate and the heads' coefficients to this `progress`, from 0 to 1, and takes any parameter server's
    /// latest weights. It comes before an update's first step. Gives the learning rate.
    pub fn schedule(&mut self, agent: &mut Agent, progress: f32) -> Result<f32, TrainError> {
        self.communicator.pull("", agent)?;
        agent.aux.coefficients = self.balancer.coefficients(agent.aux.specs(), progress);
        self.balancer.allow_for_epsilon(self.config.adam_epsilon);
        self.learning_rate = self.config.rate(progress);
        Ok(self.learning_rate)
    }

    /// One step on `loss` and the auxiliary tasks.
    pub fn step<B: Minibatch>(
        &mut self,
        agent: &mut Agent,
        minibatch: &B,
        loss: &impl LossFn<B::Frame>,
    ) -> Result<(), TrainError> {
        let (shards, totals) = self.shards_of(minibatch);
        self.step_on_shards(agent, shards, |agent, differentiator, sequences| {
            let shard = minibatch.shard(sequences, &totals);
            differentiator.gradients(agent, |agent| agent.losses(&shard, loss))
        })
    }

    /// The sequences of each of this trainer's shards of a minibatch, and the minibatch's totals over all ranks.
    pub fn shards_of<B: Minibatch>(&mut self, minibatch: &B) -> (Vec<Range<usize>>, Totals) {
        if !B::IS_REPLICATED {
            let totals = self.communicator.gather(vec![minibatch.totals()]).into_iter().reduce(Totals::plus);
            return (
                split_evenly(minibatch.count(), self.shards),
                totals.expect("a trainer is among its peers"),
            );
        }
        let Place { index: rank, count: ranks } = self.communicator.place();
        let own = split_evenly(minibatch.count(), self.shards * ranks).into_iter().skip(rank).step_by(ranks);
        (own.collect(), minibatch.totals())
    }

    /// [`AgentOptimizer::step`] for an algorithm whose shards have been through another network first.
    pub fn step_on_shards<S: Send>(
        &mut self,
        agent: &mut Agent,
        shards: Vec<S>,
        gradients: impl Fn(&Agent, &Differentiator, S) -> (Gradients, LossMetrics) + Sync,
    ) -> Result<(), TrainError> {
        let groups = |agent: &Agent, name: &str| self.config.group(agent, name, self.learning_rate);
        agent.aux.gradient_scales = self.balancer.gradient_scales(agent.aux.specs());
        let readers = Readers::of(agent);
        let gradients = |differentiator: &Differentiator, agent: &Agent, shard| {
            let (gradients, metrics) = gradients(agent, differentiator, shard);
            let measured = readers.as_ref().map(|readers| readers.gradients_in(&gradients));
            (gradients, (metrics, measured))
        };
        let stepped = self.module.step(agent, &mut self.communicator, shards, gradients, groups)?;
        let mut measured = Vec::new();
        let mut losses = LossMetrics::default();
        for (metrics, gradients) in stepped.results {
            losses.merge(metrics);
            measured.extend(gradients);
        }
        if self.are_frames_fresh {
            self.observe_skill(agent, losses.heads.as_ref().map(|heads| heads.sums().to_vec()));
        }
        self.losses.merge(losses);
        if let Some(readers) = readers {
            readers.observe(measured, agent, &mut self.communicator, &mut self.balancer);
        }
        self.grad_norms.add("grad_norm", stepped.grad_norm);
        self.waiting += stepped.waiting;
        Ok(())
    }

    /// Measures the heads' skill on frames that they have not been trained on, with a forward pass of its own.
    pub fn assess(&mut self, agent: &Agent, fresh: &SequenceBatch) {
        let sums = (!agent.aux.specs().all().is_empty()).then(|| {
            let forward = agent.forward(fresh.sequences(), &fresh.hidden_state);
            agent.head_loss(&agent.aux, &forward, fresh).1.sums().to_vec()
        });
        self.observe_skill(agent, sums);
    }

    /// A peer may have had no frames.
    fn observe_skill(&mut self, agent: &Agent, own: Option<Vec<HeadMetrics>>) {
        if agent.aux.specs().all().is_empty() {
            return;
        }
        let merge = |mut all: Vec<HeadMetrics>, other: Vec<HeadMetrics>| {
            all.iter_mut().zip(&other).for_each(|(all, other)| all.merge(other));
            all
        };
        let pooled = self.communicator.gather(Vec::from_iter(own)).into_iter().reduce(merge);
        self.balancer.observe_skill(agent.aux.specs(), &pooled.unwrap_or_default());
    }

    pub fn take_metrics(&mut self, agent: &Agent) -> Optimized {
        Optimized {
            heads: self.balancer.metrics(agent.aux.specs(), &agent.aux.coefficients),
            losses: std::mem::take(&mut self.losses),
            grad_norms: std::mem::take(&mut self.grad_norms),
            waiting: std::mem::take(&mut self.waiting),
        }
    }

    /// Moves the heads' priors and normalisers by these frames, and by those of all the other trainers.
    pub fn adapt_heads(&mut self, agent: &mut Agent, batch: &SequenceBatch) {
        self.communicator.adapt("aux.", &mut agent.aux, |heads| heads.adapt_all(batch));
    }

    /// Updates the network's observation normalisers, over all the trainers.
    pub fn adapt_network(&mut self, agent: &mut Agent, observations: &Observations) {
        self.communicator.adapt("network.", &mut agent.network, |network| network.adapt(observations));
        if let Some(critic) = &mut agent.privileged_critic {
            self.communicator.adapt("privileged_critic.", critic, |critic| critic.adapt(observations));
        }
    }

    /// These moments, pooled with those of all ranks.
    pub fn pooled(&mut self, own: Moments) -> Moments {
        let mut all = Moments::default();
        self.communicator.gather(vec![own]).into_iter().for_each(|own| all.merge(own));
        all
    }

    /// The size of these heads' gradients on the network, and their cosines with that of `loss`, whose size goes under
    /// `group`. It changes nothing.
    pub fn diagnose<F: Sync>(
        &self,
        agent: &Agent,
        sample: &Batch<F>,
        heads: &[usize],
        loss: &impl LossFn<F>,
        group: &str,
        progress: f32,
    ) -> Metrics {
        let measured = GradientDiagnostics::measure(agent, &self.module.differentiator, sample, heads, loss);
        let specs = agent.aux.specs();
        let coefficients =
            self.balancer.coefficients(specs, progress).into_iter().zip(self.balancer.gradient_scales(specs));
        measured.metrics(group, &Vec::from_iter(coefficients.map(|(coefficient, scale)| coefficient * scale)))
    }
}
