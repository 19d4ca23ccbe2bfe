//! How hard the policy and each head pull on the features, which automatic weights follow.

use auxrl_aux::{Balancer, pull};
use auxrl_nn::{Gradients, Matrix, parameters};

use crate::{Agent, Communicator};

/// The weights that read the features: the policy's, and then those of each head with an automatic weight.
pub(crate) struct Readers {
    /// For each, its place among the agent's parameters, and its values.
    weights: Vec<(usize, Matrix)>,
    /// The places of those heads.
    heads: Vec<usize>,
}

impl Readers {
    /// `None` where no head needs measuring.
    pub fn of(agent: &Agent) -> Option<Self> {
        let specs = agent.aux.specs().all();
        let is_measured = |&head: &usize| specs[head].is_balanced() && agent.aux.coefficients[head] > 0.0;
        let heads: Vec<usize> = (0..specs.len()).filter(is_measured).collect();
        heads.first()?;
        let of_heads: Vec<String> = agent.aux.reading_weights().collect();
        let names = ["actor_critic.weight".to_owned()]
            .into_iter()
            .chain(heads.iter().map(|&head| format!("aux.{}", of_heads[head])));
        // The parameters come in this order too.
        let mut all = parameters(agent).into_iter().enumerate();
        let weights = names.map(|wanted| {
            all.find(|(_, (name, _))| *name == wanted).map(|(place, (_, values))| (place, values))
        });
        Some(Self { weights: weights.collect::<Option<_>>().expect("the agent has these weights"), heads })
    }

    /// One shard's gradient for each of the weights.
    pub fn gradients_in(&self, gradients: &Gradients) -> Vec<Matrix> {
        self.weights
            .iter()
            .map(|(place, values)| gradients.get(*place).cloned().unwrap_or_else(|| values.zeros_like()))
            .collect()
    }

    /// Sums the `shards` of all the peers, and shows the result to the `balancer`.
    pub fn observe(
        &self,
        shards: Vec<Vec<Matrix>>,
        agent: &Agent,
        communicator: &mut Communicator,
        balancer: &mut Balancer,
    ) {
        let add = |mut sums: Vec<Matrix>, shard: Vec<Matrix>| {
            sums.iter_mut().zip(&shard).for_each(|(sum, own)| sum.add(own));
            sums
        };
        let Some(sums) = communicator.gather(shards).into_iter().reduce(add) else { return };
        let pulls: Vec<f32> =
            self.weights.iter().zip(&sums).map(|((_, weights), gradient)| pull(weights, gradient)).collect();
        balancer.observe_main_pull(pulls[0]);
        for (&head, own) in self.heads.iter().zip(&pulls[1..]) {
            balancer.observe_pull(&agent.aux.specs().keys()[head], own / agent.aux.coefficients[head]);
        }
    }
}
