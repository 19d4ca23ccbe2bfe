//! What learners and their run share: the server, whose iteration it is, and what has been reported.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use auxrl_nn::Weights;
use auxrl_train::{Report, TrainError};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use crate::link::{Cost, Link, Reply, Request};
use crate::server::Server;

/// What a learner is to do next.
#[derive(Serialize, Deserialize)]
pub enum Order {
    Load(Weights),
    Restore(ByteBuf),
    Save,
    Play {
        progress: f32,
        diagnosed: Range<usize>,
    },
    /// Ask again soon.
    Wait,
    End,
}

/// What came of its last order.
#[derive(Serialize, Deserialize)]
pub enum News {
    None,
    /// With the iteration's frames.
    Played(Report, u64),
    Saved(ByteBuf),
    Failed(String),
}

pub struct Coordinator {
    pub server: Server,
    /// Iterations are given out until this many frames are.
    pub budget: u64,
    pub is_open: bool,
    pub has_ended: bool,
    /// The frames of the iterations that were given out, and of those that are done.
    pub claimed: u64,
    pub frames: u64,
    /// The heads whose gradients the next iteration measures.
    pub diagnosed: Range<usize>,
    pub seats: Vec<Seat>,
    failure: Option<TrainError>,
}

#[derive(Default)]
pub struct Seat {
    pub orders: VecDeque<Order>,
    pub reports: Vec<Report>,
    pub saved: Option<ByteBuf>,
}

/// The coordinator, for threads to share. No request blocks for longer than its own work and that of those before it.
pub struct Hub {
    coordinator: Mutex<Coordinator>,
    has_news: Condvar,
}

impl Hub {
    pub fn new(server: Server, learners: usize, budget: u64) -> Self {
        let seats = (0..learners).map(|_| Seat::default()).collect();
        let coordinator = Coordinator {
            server,
            budget,
            is_open: false,
            has_ended: false,
            claimed: 0,
            frames: 0,
            diagnosed: 0..0,
            seats,
            failure: None,
        };
        Self { coordinator: Mutex::new(coordinator), has_news: Condvar::new() }
    }

    /// A learner that panics with the lock must still be able to say so.
    pub fn lock(&self) -> MutexGuard<'_, Coordinator> {
        self.coordinator.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The coordinator once it `is_ready`, or the failure of a learner.
    pub fn wait(
        &self,
        mut is_ready: impl FnMut(&Coordinator) -> bool,
    ) -> Result<MutexGuard<'_, Coordinator>, TrainError> {
        let mut coordinator = self.lock();
        while coordinator.failure.is_none() && !is_ready(&coordinator) {
            // A request to stop comes with no news.
            coordinator = self
                .has_news
                .wait_timeout(coordinator, Duration::from_millis(20))
                .unwrap_or_else(PoisonError::into_inner)
                .0;
        }
        coordinator.failure.take().map_or(Ok(coordinator), Err)
    }
}

/// The link of a thread, which does the server's work itself.
impl Link for Hub {
    fn call(&self, request: Request) -> (Reply, Cost) {
        let started = Instant::now();
        let mut coordinator = self.lock();
        let cost = Cost { waited: started.elapsed().as_secs_f64(), bytes: None };
        let reply = match request {
            Request::Weights { network, paths, push } => {
                Reply::Weights(coordinator.server.exchange(network, paths, push))
            }
            Request::Normalizers(further) => Reply::Normalizers(coordinator.server.pool(further)),
            Request::Next { learner, news, frames } => {
                if coordinator.hear(learner, news) {
                    self.has_news.notify_all();
                }
                Reply::Order(coordinator.order(learner, frames))
            }
        };
        (reply, cost)
    }
}

impl Coordinator {
    /// Tells whether there was any news.
    fn hear(&mut self, learner: usize, news: News) -> bool {
        match news {
            News::None => return false,
            News::Played(report, frames) => {
                self.seats[learner].reports.push(report);
                self.frames += frames;
            }
            News::Saved(state) => self.seats[learner].saved = Some(state),
            News::Failed(problem) => {
                self.failure.get_or_insert(TrainError::Learner { learner, problem });
                self.has_ended = true;
            }
        }
        true
    }

    fn order(&mut self, learner: usize, frames: u64) -> Order {
        match self.seats[learner].orders.pop_front() {
            _ if self.has_ended => Order::End,
            Some(order) => order,
            None if self.is_open && self.claimed < self.budget => {
                let progress = (self.claimed as f64 / self.budget as f64) as f32;
                self.claimed += frames;
                Order::Play { progress, diagnosed: std::mem::take(&mut self.diagnosed) }
            }
            None => Order::Wait,
        }
    }
}
