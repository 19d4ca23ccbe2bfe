//! The processes that `mpirun` or `srun` started together with this one.

use std::sync::Arc;

use anyhow::Result;

use crate::Ranks;

/// In these, Open MPI's launcher and those of MPICH and Slurm give the number of ranks.
const SIZES: [&str; 2] = ["OMPI_COMM_WORLD_SIZE", "PMI_SIZE"];

/// Membership of a cluster. Dropping it waits for the other ranks.
pub struct Cluster {
    pub ranks: Arc<dyn Ranks>,
    /// Ends every rank, with an exit status.
    pub abort: fn(u8) -> !,
    pub(crate) _membership: Box<dyn std::any::Any>,
}

impl Cluster {
    /// `None` unless this process is one of several ranks.
    pub fn join() -> Result<Option<Self>> {
        let size = SIZES.into_iter().find(|name| std::env::var(name).is_ok_and(|size| size != "1"));
        let has_pmix = std::env::var_os("PMIX_RANK").is_some();
        #[cfg(feature = "mpi")]
        if size.is_some() || has_pmix {
            return Ok(Some(crate::mpi_ranks::join()?).filter(|cluster| cluster.ranks.count() > 1));
        }
        // PMIx tells a process its rank, but not the size.
        let has_others =
            is_one_of_several_tasks() || std::env::var("PMIX_RANK").is_ok_and(|rank| rank != "0");
        let size = size.or((has_pmix && has_others).then_some("PMIX_RANK"));
        size.map_or(Ok(None), |name| {
            anyhow::bail!(
                "this is one of several ranks, and was built without MPI; build it with \
                 `cargo install --locked --path . --features mpi`, or unset {name} for runs that are each on their own"
            )
        })
    }
}

/// Whether `srun` has started this process together with others.
pub fn is_one_of_several_tasks() -> bool {
    std::env::var("SLURM_STEP_NUM_TASKS").is_ok_and(|tasks| tasks != "1")
}
