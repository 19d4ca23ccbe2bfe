//! Gradient diagnostics: the norm of each head's gradient on the network, and its cosine with the main loss's gradient.

use std::ops::Range;

use auxrl_aux::HeadSpecs;
use auxrl_core::Metrics;
use auxrl_nn::{Differentiator, Gradients, parallel};

use crate::{Agent, Batch, LossFn};

/// The norms of gradients on the network's parameters.
pub(crate) struct GradientDiagnostics {
    specs: HeadSpecs,
    main: f64,
    heads: Vec<HeadGradient>,
}

/// One head's gradient, at coefficient 1.
struct HeadGradient {
    head: usize,
    norm: f64,
    /// The inner product with the main loss's gradient.
    product: f64,
}

/// The `heads` that have a gradient on the network, if any do.
pub fn attached(specs: &HeadSpecs, heads: Range<usize>) -> Option<Vec<usize>> {
    Some(Vec::from_iter(heads.filter(|&head| !specs.all()[head].detached))).filter(|heads| !heads.is_empty())
}

impl GradientDiagnostics {
    /// Computes the gradients on `sample`, without an optimiser step.
    pub fn measure<F: Sync>(
        agent: &Agent,
        differentiator: &Differentiator,
        sample: &Batch<F>,
        heads: &[usize],
        main: &impl LossFn<F>,
    ) -> Self {
        let specs = agent.aux.specs();
        let gradients = |head: Option<usize>| -> Gradients {
            let (gradients, ()) = differentiator.gradients(agent, |agent| {
                let forward = agent.forward(sample.sequences(), &sample.hidden_state);
                let Some(head) = head else { return (main(agent, &forward, sample).terms, ()) };
                let mut alone = agent.aux.clone();
                alone.coefficients = (0..specs.all().len()).map(|other| f32::from(other == head)).collect();
                alone.gradient_scales.fill(1.0);
                (vec![agent.head_loss(&alone, &forward, sample).0], ())
            });
            gradients.only(agent, |name| name.starts_with("network."))
        };
        let (all, _) =
            parallel::map([None].into_iter().chain(heads.iter().copied().map(Some)).collect(), gradients);
        let heads = heads.iter().zip(&all[1..]).map(|(&head, own)| HeadGradient {
            head,
            norm: own.dot(own).sqrt(),
            product: own.dot(&all[0]),
        });
        Self { specs: specs.clone(), main: all[0].dot(&all[0]).sqrt(), heads: heads.collect() }
    }

    /// The size of each head's gradient at its coefficient, and its cosine with the main one, which goes under `group`.
    pub fn metrics(&self, group: &str, coefficients: &[f32]) -> Metrics {
        let mut metrics = Metrics::from([(format!("{group}/shared_grad_norm"), self.main)]);
        for &HeadGradient { head, norm: unweighted, product } in
            self.heads.iter().filter(|head| head.norm > 0.0)
        {
            let key = &self.specs.keys()[head];
            let norm = f64::from(coefficients[head]) * unweighted;
            let figures = [
                ("grad_norm", norm),
                ("grad_share", norm / self.main),
                ("grad_cosine", product / (unweighted * self.main)),
            ];
            metrics.extend(figures.map(|(name, value)| (format!("aux/{key}/{name}"), value)));
        }
        metrics.retain(|_, value| value.is_finite());
        metrics
    }
}
