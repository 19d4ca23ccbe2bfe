//! How a learner reaches the server. Threads and ranks differ only in this.

use std::sync::Arc;
use std::time::Instant;

use auxrl_nn::Normalizers;
use auxrl_train::{decode, encode};
use serde::{Deserialize, Serialize};

use crate::Ranks;
use crate::coordinator::{News, Order};
use crate::server::{Pulled, Push};

#[derive(Serialize, Deserialize)]
pub enum Request {
    Weights {
        network: String,
        paths: Vec<String>,
        push: Option<Push>,
    },
    Normalizers(Normalizers),
    /// `frames` are those of one of the learner's iterations.
    Next {
        learner: usize,
        news: News,
        frames: u64,
    },
}

#[derive(Serialize, Deserialize)]
pub enum Reply {
    Weights(Result<Pulled, String>),
    Normalizers(Normalizers),
    Order(Order),
}

pub struct Cost {
    /// The seconds in which the caller could do nothing.
    pub waited: f64,
    /// The size of the request, if it had to travel.
    pub bytes: Option<usize>,
}

pub trait Link: Send + Sync {
    fn call(&self, request: Request) -> (Reply, Cost);
}

/// The link of a rank, to the server on rank 0.
pub struct Remote(pub Arc<dyn Ranks>);

impl Link for Remote {
    fn call(&self, request: Request) -> (Reply, Cost) {
        let started = Instant::now();
        let request = encode(&request);
        self.0.send(0, &request);
        let reply = decode(&self.0.receive().1);
        (reply, Cost { waited: started.elapsed().as_secs_f64(), bytes: Some(request.len()) })
    }
}

/// On rank 0, passes on the requests of the other ranks until each has been told to end.
pub fn relay(ranks: &dyn Ranks, server: &dyn Link) {
    let mut left = ranks.count() - 1;
    while left > 0 {
        let (rank, request) = ranks.receive();
        let (reply, _) = server.call(decode(&request));
        left -= usize::from(matches!(reply, Reply::Order(Order::End)));
        ranks.send(rank, &encode(&reply));
    }
}
