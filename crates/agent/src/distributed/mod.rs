//! Several trainers on one model: as peers that sum their gradients, or as learners of a parameter server.

mod coordinator;
mod learners;
mod link;
mod peers;
mod ranks;
mod server;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use auxrl_core::{Metrics, Minibatches, Moments, split_evenly};
use auxrl_nn::{Adam, Gradients, Matrix, Pace, parameters, replace_parameters, statistics};
use burn::module::Module;
pub use learners::{Learners, Plan, learn_remotely};
use link::{Link, Reply, Request};
pub use peers::{Leader, follow};
pub use ranks::{Ranks, decode, encode};
use serde::Serialize;
use serde::de::DeserializeOwned;
use server::{Normalizers, Pulled, Push};

use crate::{Report, TrainError};

/// Which of a run's environments one trainer has.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Share {
    /// The number of its first.
    pub first: usize,
    /// Where peers learn from one batch, how many all of them have.
    pub pooled: Option<usize>,
}

impl Share {
    /// Those that make up a batch, if this trainer has `own`.
    pub fn batch(self, own: usize) -> Range<usize> {
        self.pooled.map_or(self.first..self.first + own, |all| 0..all)
    }

    /// The environments of each minibatch of the `update`th update, if this trainer has `own`. Where they do not divide, sizes
    /// differ by one, so that every environment comes once an epoch. Ranks draw the same minibatches, and each keeps its own
    /// environments.
    pub fn minibatches(
        self,
        own: usize,
        epochs: usize,
        per_epoch: usize,
        seed: u64,
        update: u64,
    ) -> Result<Vec<Vec<usize>>, TrainError> {
        let all = self.batch(own);
        let mut stream = Minibatches::new(all.clone(), all.len())?.shuffled(seed, &[update]);
        let parts = (0..epochs).flat_map(|_| split_evenly(all.len(), per_epoch));
        let if_own = |env: usize| env.checked_sub(self.first).filter(|&env| env < own);
        Ok(parts.map(|part| stream.next_of(part.len()).into_iter().filter_map(if_own).collect()).collect())
    }

    /// Its own of what was saved for each environment of a batch.
    pub fn keep<T>(self, saved: Vec<T>, own: usize) -> Vec<T> {
        saved.into_iter().skip(self.first - self.batch(own).start).take(own).collect()
    }
}

/// Whom a trainer works with. By default nobody, and then each method does the plain thing.
#[derive(Default)]
pub struct Communicator {
    others: Others,
    /// Since the last report: the seconds spent on the others, and the size and the quickest time of a gradient's exchange.
    waited: f64,
    exchange: Option<(usize, f64)>,
}

#[derive(Default)]
enum Others {
    #[default]
    Nobody,
    Peers(Arc<dyn Ranks>),
    /// With the version of each network that was last pulled.
    Server(Arc<dyn Link>, BTreeMap<&'static str, u64>),
}

impl Communicator {
    fn with(others: Others) -> Self {
        Self { others, ..Self::default() }
    }

    /// Its rank among its peers, and how many they are.
    pub fn place(&self) -> (usize, usize) {
        if let Others::Peers(ranks) = &self.others { (ranks.rank(), ranks.count()) } else { (0, 1) }
    }

    /// The items of all its peers, in their order. Each must call this, and [`Communicator::sum`], at the same points.
    pub fn gather<T: Serialize + DeserializeOwned>(&mut self, own: Vec<T>) -> Vec<T> {
        let Others::Peers(ranks) = &self.others else { return own };
        let (started, all) = (Instant::now(), ranks.gather(&encode(&own)));
        self.waited += started.elapsed().as_secs_f64();
        all.iter().flat_map(|bytes| decode::<Vec<T>>(bytes)).collect()
    }

    /// Each number, summed over its peers.
    pub fn sum<T: Copy + std::iter::Sum + Serialize + DeserializeOwned>(&mut self, own: Vec<T>) -> Vec<T> {
        let (count, all) = (own.len(), self.gather(own));
        (0..count).map(|index| all[index..].iter().copied().step_by(count).sum()).collect()
    }

    /// Steps a network by its gradient. `network` is the prefix of its weights' names. With a server, the server's
    /// optimiser steps, and `adam` is left alone. Gives the gradient's norm.
    pub fn step<M: Module>(
        &mut self,
        network: &'static str,
        module: &mut M,
        adam: &mut Adam,
        shards: Vec<Gradients>,
        pace: impl Fn(&str) -> Pace,
        max_norm: f32,
    ) -> Result<f32, TrainError> {
        match &self.others {
            Others::Nobody => Ok(adam.step(module, shards, pace, max_norm)?),
            Others::Peers(ranks) => {
                let (flat, started) = (Gradients::sum(shards).flatten(module), Instant::now());
                // Matrices are reused. The allocator would give this much back to the system at every step.
                let mut sum = flat.zeros_like();
                ranks.sum(flat.values(), sum.values_mut());
                self.count_exchange(size_of_val(flat.values()), started.elapsed().as_secs_f64());
                Ok(adam.step(module, vec![Gradients::from_flat(sum.values(), module)], pace, max_norm)?)
            }
            Others::Server(_, versions) => {
                let paces = parameters(module).iter().map(|(name, _)| pace(name)).collect();
                let push =
                    Push { version: versions[network], gradients: Gradients::sum(shards), paces, max_norm };
                self.exchange(network, module, Some(push))
            }
        }
    }

    /// Takes the latest weights of any server. It must come before a network's first step.
    pub fn pull<M: Module>(&mut self, network: &'static str, module: &mut M) -> Result<(), TrainError> {
        if let Others::Server(..) = self.others {
            self.exchange(network, module, None).map(drop)
        } else {
            Ok(())
        }
    }

    fn exchange<M: Module>(
        &mut self,
        network: &'static str,
        module: &mut M,
        push: Option<Push>,
    ) -> Result<f32, TrainError> {
        let (names, own): (Vec<String>, Vec<Matrix>) = parameters(module).into_iter().unzip();
        let paths = names.iter().map(|name| format!("{network}{name}")).collect();
        let Reply::Weights(pulled) = self.ask(Request::Weights { network: network.into(), paths, push })
        else {
            unreachable!("a reply is of its request's kind")
        };
        let Pulled { version, values, norm } = pulled.map_err(TrainError::Server)?;
        // Normalisers move only in `adapt`, so that a policy learns on the scale that it acted on.
        let values = names.iter().zip(own).zip(values);
        replace_parameters(
            module,
            values.map(|((name, own), new)| if statistics::is_named(name) { own } else { new }).collect(),
        );
        if let Others::Server(_, versions) = &mut self.others {
            versions.insert(network, version);
        }
        Ok(norm)
    }

    /// Moves a network's normalisers as `adapt` does, and by what all the others have seen too.
    pub fn adapt<M: Module>(&mut self, network: &str, module: &mut M, adapt: impl FnOnce(&mut M)) {
        if let Others::Nobody = self.others {
            return adapt(module);
        }
        let (own, mut fresh) = (parameters(module), module.clone());
        let emptied =
            own.iter().map(
                |(name, values)| {
                    if statistics::is_named(name) { values.zeros_like() } else { values.clone() }
                },
            );
        replace_parameters(&mut fresh, emptied.collect());
        adapt(&mut fresh);
        let normalizers = |all: &[(String, Matrix)]| -> Normalizers {
            let kept = all.iter().filter(|(name, _)| statistics::is_named(name));
            kept.map(|(name, values)| (format!("{network}{name}"), statistics::from_values(values.values())))
                .collect()
        };
        let mut further = normalizers(&parameters(&fresh));
        further.retain(|_, columns| columns.iter().any(|moments| moments.count > 0.0));
        let pooled = self.pool_all(normalizers(&own), further);
        let values = own.into_iter().map(|(name, own)| {
            pooled.get(&format!("{network}{name}")).map_or(own, |all| statistics::to_values(all))
        });
        replace_parameters(module, values.collect());
    }

    /// The same for one normaliser that is no network's.
    pub fn pool(&mut self, name: &str, moments: &mut Moments, further: Moments) {
        let [own, further] =
            [*moments, further].map(|moments| Normalizers::from([(name.into(), vec![moments])]));
        *moments = self.pool_all(own, further)[name][0];
    }

    fn pool_all(&mut self, mut own: Normalizers, further: Normalizers) -> Normalizers {
        if let Others::Server(..) = self.others {
            let Reply::Normalizers(pooled) = self.ask(Request::Normalizers(further)) else {
                unreachable!("a reply is of its request's kind")
            };
            return pooled;
        }
        self.gather(vec![further]).into_iter().for_each(|further| drop(server::merge(&mut own, further)));
        own
    }

    fn ask(&mut self, request: Request) -> Reply {
        let Others::Server(link, _) = &self.others else { unreachable!("only a learner asks") };
        let (is_push, (reply, cost)) =
            (matches!(request, Request::Weights { push: Some(_), .. }), link.call(request));
        match cost.bytes.filter(|_| is_push) {
            Some(bytes) => self.count_exchange(bytes, cost.waited),
            None => self.waited += cost.waited,
        }
        reply
    }

    fn count_exchange(&mut self, bytes: usize, seconds: f64) {
        self.waited += seconds;
        self.exchange = Some(match self.exchange {
            Some((most, quickest)) if most >= bytes => {
                (most, if most == bytes { quickest.min(seconds) } else { quickest })
            }
            _ => (bytes, seconds),
        });
    }

    /// The seconds spent on the others since the last call. Those of a turn that are not taken count as part of its learning.
    pub fn take_waiting(&mut self) -> f64 {
        std::mem::take(&mut self.waited)
    }

    /// Moves a turn's time on the others from its learning to its waiting, and adds the seconds `between` turns.
    fn account(&mut self, report: &mut Report, between: f64) {
        let within = self.take_waiting();
        report.time.learning -= within;
        report.time.waiting += within + between;
        report.learning_seconds += between;
        let figures = |(bytes, seconds): (usize, f64)| {
            Metrics::from([
                ("cluster/message_bytes".into(), bytes as f64),
                ("time/exchange_seconds".into(), seconds),
            ])
        };
        report.metrics.extend(self.exchange.take().map(figures).unwrap_or_default());
    }
}
