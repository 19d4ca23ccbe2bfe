//! Ranks that take every step together. Rank 0 runs the training loop, and the others do as it does.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use auxrl_nn::Weights;
use auxrl_train::{Agent, Algorithm, Distributed, Iteration, Report, TrainError, decode, encode};
use serde::{Deserialize, Serialize};

use crate::Ranks;
use crate::strategies::{AllReduce, account};

#[derive(Serialize, Deserialize)]
enum Command<S> {
    Load(Weights),
    Restore(S),
    Save,
    Play(f32),
    End,
}

/// Rank 0's trainer. After a failure on any rank, the ranks are out of step, and must all be ended.
pub struct Leader<A: Distributed> {
    trainer: A,
    ranks: Arc<dyn Ranks>,
    is_in_step: bool,
}

impl<A: Distributed> Leader<A> {
    /// The other ranks call [`obey_leader`].
    pub fn new(mut trainer: A, ranks: Arc<dyn Ranks>) -> Self {
        *trainer.communicator() = AllReduce::communicator(ranks.clone());
        Self { trainer, ranks, is_in_step: true }
    }

    fn lead<R>(
        &mut self,
        command: &[u8],
        own_part: impl FnOnce(&mut A) -> Result<R, TrainError>,
    ) -> Result<R, TrainError> {
        self.ranks.gather(command);
        self.is_in_step = false;
        own_part(&mut self.trainer).inspect(|_| self.is_in_step = true)
    }
}

impl<A: Distributed> Algorithm for Leader<A> {
    type State = A::State;

    fn agent(&self) -> &Agent {
        self.trainer.agent()
    }

    fn frames(&self) -> u64 {
        self.trainer.frames()
    }

    fn advance(&mut self, iteration: Iteration) -> Result<Report, TrainError> {
        self.lead(&encode(&Command::<()>::Play(iteration.progress)), |trainer| play(trainer, iteration))
    }

    fn weights(&self) -> Weights {
        self.trainer.weights()
    }

    fn parameters(&self) -> usize {
        self.trainer.parameters()
    }

    fn load(&mut self, weights: &Weights) -> Result<(), TrainError> {
        self.lead(&encode(&Command::<()>::Load(weights.clone())), |trainer| trainer.load(weights))
    }

    fn state(&mut self) -> Result<A::State, TrainError> {
        self.lead(&encode(&Command::<()>::Save), save)
    }

    fn restore(&mut self, state: A::State) -> Result<(), TrainError> {
        self.lead(&encode(&Command::Restore(&state)), |trainer| trainer.restore(state))
    }
}

impl<A: Distributed> Drop for Leader<A> {
    fn drop(&mut self) {
        if self.is_in_step {
            self.ranks.gather(&encode(&Command::<()>::End));
        }
    }
}

/// On a rank other than 0, trains until the run ends. Once `stop` is set on any rank, rank 0 is asked to stop.
pub fn obey_leader<A: Distributed>(
    mut trainer: A,
    ranks: Arc<dyn Ranks>,
    stop: &AtomicBool,
) -> Result<(), TrainError> {
    *trainer.communicator() = AllReduce::communicator(ranks.clone());
    loop {
        match decode(&ranks.gather(&[])[0]) {
            Command::Load(weights) => trainer.load(&weights)?,
            Command::Restore(state) => trainer.restore(state)?,
            Command::Save => drop(save(&mut trainer)?),
            Command::Play(progress) => {
                drop(play(&mut trainer, Iteration { progress, diagnosed: 0..0, pool: None, stop })?)
            }
            Command::End => return Ok(()),
        }
    }
}

/// The waiting here is no part of a iteration.
fn save<A: Distributed>(trainer: &mut A) -> Result<A::State, TrainError> {
    trainer.state().inspect(|_| _ = trainer.communicator().take_waiting())
}

/// No rank may leave an iteration by itself, so requests to stop are heard only after it.
fn play(trainer: &mut impl Distributed, iteration: Iteration) -> Result<Report, TrainError> {
    let stop = iteration.stop;
    let mut report = trainer.advance(Iteration { stop: &AtomicBool::new(false), ..iteration })?;
    account(trainer.communicator(), &mut report, 0.0);
    let (episodes, stops): (Vec<_>, Vec<_>) = trainer
        .communicator()
        .gather(vec![(std::mem::take(&mut report.episodes), stop.load(Relaxed))])
        .into_iter()
        .unzip();
    report.episodes = episodes.concat();
    stop.fetch_or(stops.contains(&true), Relaxed);
    let between = trainer.communicator().take_waiting();
    account(trainer.communicator(), &mut report, between);
    Ok(report)
}
