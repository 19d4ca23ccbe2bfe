//! Trainers that push gradients to one server without waiting for each other. To a training loop they are one algorithm.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::JoinHandle;
use std::time::Duration;

use auxrl_nn::Weights;
use auxrl_train::{Agent, Algorithm, Distributed, Iteration, Report, TimeSpent, TrainError};
use rayon::ThreadPool;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use crate::coordinator::{Hub, News, Order};
use crate::link::{Link, Remote, Reply, Request, relay};
use crate::server::Server;
use crate::strategies::{ServerClient, account};
use crate::{Plan, Ranks};

const PAUSE: Duration = Duration::from_millis(1);

pub struct Learners {
    hub: Arc<Hub>,
    threads: Vec<JoinHandle<()>>,
    plan: Plan,
    /// The run as it stood at the end of the last iteration. The learners are already beyond that.
    standing: Standing,
    agent: Agent,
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

impl Learners {
    /// Each trainer gets a thread, and works in its pool. With `ranks`, this is rank 0 with one trainer, and the other
    /// ranks call [`learn_remotely`].
    pub fn new(
        trainers: Vec<(impl Distributed + 'static, ThreadPool)>,
        ranks: Option<Arc<dyn Ranks>>,
        plan: Plan,
    ) -> Self {
        let first = &trainers[0].0;
        let count = plan.learners;
        let agent = first.agent().clone();
        let parameters = first.parameters();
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

    /// Before the first iteration, makes `standing` the server's too, and gives each learner an order.
    fn start_from(
        &mut self,
        standing: Standing,
        orders: impl Iterator<Item = Order>,
    ) -> Result<(), TrainError> {
        let mut coordinator = self.hub.lock();
        coordinator.server = standing.server.clone();
        coordinator.frames = standing.frames;
        coordinator.claimed = standing.frames;
        coordinator.seats.iter_mut().zip(orders).for_each(|(seat, order)| seat.orders.push_back(order));
        self.standing = standing;
        Ok(self.standing.server.weights().load_into(&mut self.agent)?)
    }
}

impl Algorithm for Learners {
    type State = LearnersState;

    fn agent(&self) -> &Agent {
        &self.agent
    }

    fn frames(&self) -> u64 {
        self.standing.frames
    }

    /// Waits for an iteration's frames, and takes all that have been played by then.
    fn advance(&mut self, Iteration { diagnosed, stop, .. }: Iteration) -> Result<Report, TrainError> {
        let due = (self.frames() + 1).next_multiple_of(self.plan.frames_per_iteration).min(self.plan.budget);
        let mut coordinator = self.hub.lock();
        coordinator.is_open = true;
        coordinator.diagnosed = diagnosed;
        drop(coordinator);
        let mut coordinator = self.hub.wait(|coordinator| coordinator.frames >= due || stop.load(Relaxed))?;
        let mut all = Report { metrics: coordinator.server.take_metrics(), ..Report::default() };
        self.standing.frames = coordinator.frames;
        self.standing.server = coordinator.server.clone();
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

impl Drop for Learners {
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
    *trainer.communicator() = ServerClient::communicator(link.clone());
    let mut news = News::None;
    let frames = trainer.frames_per_iteration();
    loop {
        let (Reply::Order(order), cost) = link.call(Request::Next { learner, news, frames }) else {
            unreachable!("a reply is of its request's kind")
        };
        if let Order::End = order {
            return;
        }
        news = match catch_unwind(AssertUnwindSafe(|| obey(&mut trainer, order, cost.waited))) {
            Ok(Ok(news)) => news,
            Ok(Err(error)) => News::Failed(error.with_causes()),
            Err(panic) => News::Failed(format!("it panicked: {}", auxrl_train::panic_message(&*panic))),
        };
    }
}

/// The seconds `between` orders count only before an iteration: idling at the start or the end is no waiting for the server.
fn obey(trainer: &mut impl Distributed, order: Order, between: f64) -> Result<News, TrainError> {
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
            account(trainer.communicator(), &mut report, between);
            return Ok(News::Played(report, trainer.frames_per_iteration()));
        }
        Order::Wait | Order::End => std::thread::sleep(PAUSE),
    }
    Ok(News::None)
}
