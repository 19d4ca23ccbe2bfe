//! The two ways in which a trainer's optimiser step is joined with those of others.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use auxrl_core::Metrics;
use auxrl_nn::{Adam, Gradients, NamedParameter, Normalizers};
use auxrl_train::{Communicator, Place, Report, Strategy, TrainError, decode, encode};

use crate::Ranks;
use crate::link::{Link, Reply, Request};
use crate::server::{self, Pulled, Push};

/// Peers sum their gradients, and each takes the same step.
pub struct AllReduce {
    ranks: Arc<dyn Ranks>,
    traffic: Traffic,
}

/// A learner pushes its gradients to the server, whose optimiser steps.
pub struct ServerClient {
    link: Arc<dyn Link>,
    /// The version of each network that was last pulled.
    versions: BTreeMap<&'static str, u64>,
    traffic: Traffic,
}

/// What has been measured since the last report.
#[derive(Default)]
struct Traffic {
    waiting: f64,
    /// The bytes of the largest gradient, and the seconds of its quickest exchange.
    bytes: usize,
    seconds: f64,
}

impl AllReduce {
    pub fn communicator(ranks: Arc<dyn Ranks>) -> Communicator {
        Communicator::new(Self { ranks, traffic: Traffic::default() })
    }
}

impl Strategy for AllReduce {
    fn place(&self) -> Place {
        Place { index: self.ranks.rank(), count: self.ranks.count() }
    }

    fn gather(&mut self, own: Vec<u8>) -> Vec<Vec<u8>> {
        let started = Instant::now();
        let all = self.ranks.gather(&own);
        self.traffic.waiting += started.elapsed().as_secs_f64();
        all
    }

    fn pull(&mut self, _: &'static str, _: &mut [NamedParameter]) -> Result<(), TrainError> {
        Ok(())
    }

    fn step(
        &mut self,
        _: &'static str,
        parameters: &mut [NamedParameter],
        adam: &mut Adam,
        gradients: Gradients,
        max_norm: f32,
    ) -> Result<f32, TrainError> {
        let flat = gradients.flatten(parameters);
        let started = Instant::now();
        // Matrices are reused. The allocator would give this much back to the system at every step.
        let mut sum = flat.zeros_like();
        self.ranks.sum(flat.values(), sum.values_mut());
        self.traffic.add_exchange(size_of_val(flat.values()), started.elapsed().as_secs_f64());
        let sum = Gradients::from_flat(sum.values(), parameters);
        Ok(adam.step_values(parameters, vec![sum], max_norm)?)
    }

    fn pool(&mut self, mut known: Normalizers, further: Normalizers) -> Normalizers {
        for further in self.gather(encode(&further)) {
            server::merge(&mut known, decode(&further));
        }
        known
    }

    fn take_waiting(&mut self) -> f64 {
        std::mem::take(&mut self.traffic.waiting)
    }

    fn take_metrics(&mut self) -> Metrics {
        self.traffic.take_metrics()
    }
}

impl ServerClient {
    pub fn communicator(link: Arc<dyn Link>) -> Communicator {
        Communicator::new(Self { link, versions: BTreeMap::new(), traffic: Traffic::default() })
    }

    fn exchange(
        &mut self,
        prefix: &'static str,
        parameters: &mut [NamedParameter],
        push: Option<Push>,
    ) -> Result<f32, TrainError> {
        let is_push = push.is_some();
        let paths = parameters.iter().map(|parameter| format!("{prefix}{}", parameter.name)).collect();
        let (Reply::Weights(pulled), cost) =
            self.link.call(Request::Weights { network: prefix.into(), paths, push })
        else {
            unreachable!("a reply is of its request's kind")
        };
        match cost.bytes.filter(|_| is_push) {
            Some(bytes) => self.traffic.add_exchange(bytes, cost.waited),
            None => self.traffic.waiting += cost.waited,
        }
        let Pulled { version, values, norm } = pulled.map_err(TrainError::Server)?;
        parameters.iter_mut().zip(values).for_each(|(parameter, values)| parameter.values = values);
        self.versions.insert(prefix, version);
        Ok(norm)
    }
}

impl Strategy for ServerClient {
    fn place(&self) -> Place {
        Place::ALONE
    }

    fn gather(&mut self, own: Vec<u8>) -> Vec<Vec<u8>> {
        vec![own]
    }

    fn pull(&mut self, prefix: &'static str, parameters: &mut [NamedParameter]) -> Result<(), TrainError> {
        self.exchange(prefix, parameters, None).map(drop)
    }

    fn step(
        &mut self,
        prefix: &'static str,
        parameters: &mut [NamedParameter],
        _: &mut Adam,
        gradients: Gradients,
        max_norm: f32,
    ) -> Result<f32, TrainError> {
        let paces = parameters.iter().map(|parameter| parameter.pace).collect();
        let push = Push { version: self.versions[prefix], gradients, paces, max_norm };
        self.exchange(prefix, parameters, Some(push))
    }

    fn pool(&mut self, _: Normalizers, further: Normalizers) -> Normalizers {
        let (Reply::Normalizers(pooled), cost) = self.link.call(Request::Normalizers(further)) else {
            unreachable!("a reply is of its request's kind")
        };
        self.traffic.waiting += cost.waited;
        pooled
    }

    fn take_waiting(&mut self) -> f64 {
        std::mem::take(&mut self.traffic.waiting)
    }

    fn take_metrics(&mut self) -> Metrics {
        self.traffic.take_metrics()
    }
}

impl Traffic {
    fn add_exchange(&mut self, bytes: usize, seconds: f64) {
        self.waiting += seconds;
        if bytes > self.bytes || bytes == self.bytes && seconds < self.seconds {
            self.bytes = bytes;
            self.seconds = seconds;
        }
    }

    fn take_metrics(&mut self) -> Metrics {
        match std::mem::take(&mut self.bytes) {
            0 => Metrics::new(),
            bytes => [
                ("cluster/message_bytes".into(), bytes as f64),
                ("time/exchange_seconds".into(), self.seconds),
            ]
            .into(),
        }
    }
}

/// Moves an iteration's time on the others from its learning to its waiting, and adds the seconds `between` iterations.
pub fn account(communicator: &mut Communicator, report: &mut Report, between: f64) {
    let within = communicator.take_waiting();
    report.time.learning -= within;
    report.time.waiting += within + between;
    report.learning_seconds += between;
    report.metrics.extend(communicator.take_metrics());
}
