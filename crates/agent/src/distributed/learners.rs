//! Trainers that push gradients to one server without waiting for each other. To a training loop they are one algorithm.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::JoinHandle;
use std::time::Duration;

use auxrl_nn::Weights;
use rayon::ThreadPool;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::coordinator::{Hub, News, Order};
use super::link::{Link, Remote, Reply, Request, relay};
use super::server::Server;
use super::{Communicator, Others, Ranks};
use crate::{Agent, Algorithm, Distributed, Iteration, Report, TimeSpent, TrainError};

const PAUSE: Duration = Duration::from_millis(1);

pub struct Plan {
    pub learners: usize,
    /// The frames of the whole run, and those of one rollout of every learner.
    pub budget: u64,
    pub frames_per_iteration: u64,
    pub adam_epsilon: f32,
    /// A gradient is dropped if its network has taken more steps than this since it was pulled.
    pub max_staleness: u64,
}

pub struct Learners<A: Distributed> {
    hub: Arc<Hub>,
    threads: Vec<JoinHandle<()>>,
    plan: Plan,
    /// The run as it stood at the end of the last turn. The learners are already beyond that.
    standing: Standing,
    agent: Agent<A::Network>,
    parameters: usize,
}

#[derive(Clone, Serialize, Deserialize)]
struct Standing {
    frames: u64,
    server: Server,
    /// Each learner's, so far.
    times: Vec<TimeSpent>,
}

#[derive(Serialize, Deserialize)]
pub struct LearnersState {
    standing: Standing,
    learners: Vec<ByteBuf>,
}

impl<A: Distributed + 'static> Learners<A> {
    /// Each trainer gets a thread, and works in its pool. With `ranks`, this is rank 0 with one trainer, and the other
    /// ranks call [`learn_remotely`].
    pub fn new(trainers: Vec<(A, ThreadPool)>, ranks: Option<Arc<dyn Ranks>>, plan: Plan) -> Self {
        let (first, count) = (&trainers[0].0, plan.learners);
        let (agent, parameters) = (first.agent().clone(), first.parameters());
        let server = Server::new(&first.weights(), &plan);
        let hub = Arc::new(Hub::new(server.clone(), count, plan.budget));
        let own = trainers.into_iter().enumerate().map(|(learner, (trainer, pool))| {
            let hub = hub.clone();
            std::thread::spawn(move || pool.install(|| learn(trainer, learner, hub)))
        });
        let relaying = ranks
            .map(|ranks| (ranks, hub.clone()))
            .map(|(ranks, hub)| std::thread::spawn(move || relay(&*ranks, &*hub)));
        let standing = Standing { frames: 0, server, times: vec![TimeSpent::default(); count] };
        Self { threads: own.chain(relaying).collect(), hub, plan, standing, agent, parameters }
    }

    /// Before the first turn, makes `standing` the server's too, and gives each learner an order.
    fn start_from(
        &mut self,
        standing: Standing,
        orders: impl Iterator<Item = Order>,
    ) -> Result<(), TrainError> {
        let mut coordinator = self.hub.lock();
        (coordinator.server, coordinator.frames, coordinator.claimed) =
            (standing.server.clone(), standing.frames, standing.frames);
        coordinator.seats.iter_mut().zip(orders).for_each(|(seat, order)| seat.orders.push_back(order));
        self.standing = standing;
        Ok(self.standing.server.weights().load_into(&mut self.agent)?)
    }
}

impl<A: Distributed + 'static> Algorithm for Learners<A> {
    type Network = A::Network;
    type State = LearnersState;

    fn agent(&self) -> &Agent<A::Network> {
        &self.agent
    }

    fn frames(&self) -> u64 {
        self.standing.frames
    }

    /// Waits for a turn's frames, and takes all that have been played by then.
    fn advance(&mut self, Iteration { diagnosed, stop, .. }: Iteration) -> Result<Report, TrainError> {
        let due = (self.frames() + 1).next_multiple_of(self.plan.frames_per_iteration).min(self.plan.budget);
        let mut coordinator = self.hub.lock();
        (coordinator.is_open, coordinator.diagnosed) = (true, diagnosed);
        drop(coordinator);
        let mut coordinator = self.hub.wait(|coordinator| coordinator.frames >= due || stop.load(Relaxed))?;
        let mut all = Report { metrics: coordinator.server.take_metrics(), ..Report::default() };
        (self.standing.frames, self.standing.server) = (coordinator.frames, coordinator.server.clone());
        let reports: Vec<_> =
            coordinator.seats.iter_mut().map(|seat| std::mem::take(&mut seat.reports)).collect();
        drop(coordinator);
        let share = 1.0 / reports.len() as f64;
        for (learner, (reports, time)) in reports.into_iter().zip(&mut self.standing.times).enumerate() {
            for report in reports {
                all.metrics.extend(report.metrics);
                all.episodes.extend(report.episodes);
                all.collecting_seconds += share * report.collecting_seconds;
                all.learning_seconds += share * report.learning_seconds;
                all.time += report.time.times(share);
                *time += report.time;
            }
            all.metrics.extend(
                time.parts().map(|(part, seconds)| (format!("time/learner{learner}/{part}"), seconds)),
            );
        }
        self.standing.server.weights().load_into(&mut self.agent)?;
        Ok(all)
    }

    fn weights(&self) -> Weights {
        self.standing.server.weights()
    }

    fn parameters(&self) -> usize {
        self.parameters
    }

    fn load(&mut self, weights: &Weights) -> Result<(), TrainError> {
        let server = Server::new(weights, &self.plan);
        self.start_from(
            Standing { server, ..self.standing.clone() },
            std::iter::repeat_with(|| Order::Load(weights.clone())),
        )
    }

    fn state(&mut self) -> Result<LearnersState, TrainError> {
        self.hub.lock().seats.iter_mut().for_each(|seat| seat.orders.push_back(Order::Save));
        let mut coordinator =
            self.hub.wait(|coordinator| coordinator.seats.iter().all(|seat| seat.saved.is_some()))?;
        let learners = coordinator.seats.iter_mut().filter_map(|seat| seat.saved.take()).collect();
        Ok(LearnersState { standing: self.standing.clone(), learners })
    }

    fn restore(&mut self, state: LearnersState) -> Result<(), TrainError> {
        self.standing.server.check_same_networks(&state.standing.server)?;
        self.start_from(state.standing, state.learners.into_iter().map(Order::Restore))
    }
}

impl<A: Distributed> Drop for Learners<A> {
    fn drop(&mut self) {
        self.hub.lock().has_ended = true;
        self.threads.drain(..).for_each(|thread| drop(thread.join()));
    }
}

/// On a rank other than 0, learns until the run ends. A failure is reported by rank 0.
pub fn learn_remotely(trainer: impl Distributed, ranks: Arc<dyn Ranks>) {
    learn(trainer, ranks.rank(), Arc::new(Remote(ranks)));
}

fn learn(mut trainer: impl Distributed, learner: usize, link: Arc<dyn Link>) {
    *trainer.communicator() = Communicator::with(Others::Server(link, Default::default()));
    let (mut news, frames) = (News::None, trainer.frames_per_iteration());
    loop {
        let Reply::Order(order) = trainer.communicator().ask(Request::Next { learner, news, frames }) else {
            unreachable!("a reply is of its request's kind")
        };
        if let Order::End = order {
            return;
        }
        news = match catch_unwind(AssertUnwindSafe(|| obey(&mut trainer, order))) {
            Ok(Ok(news)) => news,
            Ok(Err(error)) => News::Failed(error.with_causes()),
            Err(panic) => News::Failed(format!("it panicked: {}", crate::panic_message(&*panic))),
        };
    }
}

fn obey(trainer: &mut impl Distributed, order: Order) -> Result<News, TrainError> {
    // It counts only before a turn: idling before the start or after the end is no waiting for the server.
    let between = trainer.communicator().take_waiting();
    let misfit = |error: &dyn std::error::Error| TrainError::State(error.to_string());
    match order {
        Order::Load(weights) => trainer.load(&weights)?,
        Order::Restore(state) => {
            trainer.restore(rmp_serde::from_slice(&state).map_err(|error| misfit(&error))?)?
        }
        // With the names of its fields, as it goes into a checkpoint.
        Order::Save => {
            return Ok(News::Saved(
                rmp_serde::to_vec_named(&trainer.state()?).map_err(|error| misfit(&error))?.into(),
            ));
        }
        Order::Play { progress, diagnosed } => {
            let mut report = trainer.advance(Iteration {
                progress,
                diagnosed,
                pool: None,
                stop: &AtomicBool::new(false),
            })?;
            trainer.communicator().account(&mut report, between);
            return Ok(News::Played(report, trainer.frames_per_iteration()));
        }
        Order::Wait | Order::End => std::thread::sleep(PAUSE),
    }
    Ok(News::None)
}
