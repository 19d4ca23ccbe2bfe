//! Ranks on MPI.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use mpi::Threading;
use mpi::collective::SystemOperation;
use mpi::datatype::PartitionMut;
use mpi::topology::SimpleCommunicator;
use mpi::traits::*;

use crate::Ranks;
use crate::cluster::Cluster;

/// For this long, a rank that waits for a message stays awake. After that it sleeps between looks, since MPI's own
/// waiting would take a core from a learner.
const EAGER: Duration = Duration::from_micros(50);

struct World;

fn world() -> SimpleCommunicator {
    SimpleCommunicator::world()
}

pub fn join() -> Result<Cluster> {
    let (universe, threading) =
        mpi::initialize_with_threading(Threading::Serialized).context("MPI has already been used")?;
    ensure!(threading >= Threading::Serialized, "this MPI takes calls from only one thread");
    // A rank that unwound would wait for the others to finish, and they for it.
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        report(panic);
        world().abort(101)
    }));
    Ok(Cluster {
        ranks: Arc::new(World),
        abort: |status| world().abort(status.into()),
        _membership: Box::new(universe),
    })
}

impl Ranks for World {
    fn rank(&self) -> usize {
        world().rank() as usize
    }

    fn count(&self) -> usize {
        world().size() as usize
    }

    fn sum(&self, own: &[f32], into: &mut [f32]) {
        world().all_reduce_into(own, into, SystemOperation::sum());
    }

    fn gather(&self, own: &[u8]) -> Vec<Vec<u8>> {
        let mut sizes = vec![0_u64; self.count()];
        world().all_gather_into(&(own.len() as u64), sizes.as_mut_slice());
        let total = i32::try_from(sizes.iter().sum::<u64>()).expect("a state of over 2 GB cannot cross MPI");
        let sizes: Vec<i32> = sizes.into_iter().map(|size| size as i32).collect();
        let starts: Vec<i32> =
            sizes.iter().scan(0, |end, size| Some(std::mem::replace(end, *end + size))).collect();
        let mut all = vec![0_u8; total as usize];
        world().all_gather_varcount_into(own, &mut PartitionMut::new(all.as_mut_slice(), &*sizes, &*starts));
        starts
            .iter()
            .zip(&sizes)
            .map(|(&start, &size)| all[start as usize..][..size as usize].into())
            .collect()
    }

    fn send(&self, to: usize, message: &[u8]) {
        world().process_at_rank(to as i32).send(message);
    }

    fn receive(&self) -> (usize, Vec<u8>) {
        let started = Instant::now();
        let world = world();
        loop {
            if let Some(probed) = world.any_process().immediate_matched_probe() {
                let (message, status) = probed.matched_receive_vec();
                return (status.source_rank() as usize, message);
            }
            if started.elapsed() > EAGER {
                std::thread::sleep(EAGER);
            }
        }
    }
}
