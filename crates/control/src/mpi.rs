//! The network between ranks, by MPI.

use std::mem::ManuallyDrop;
use std::sync::{Arc, Mutex};

use mpi::Threading;
use mpi::collective::SystemOperation;
use mpi::environment::Universe;
use mpi::topology::SimpleCommunicator;
use mpi::traits::{Communicator, CommunicatorCollectives, Destination, Equivalence, Source};

use crate::cluster::Network;
use crate::error::{ControlError, Result};

struct Mpi {
    rank: usize,
    ranks: usize,
    /// Dropping it waits for every rank. After a failure the process must just end, so that `mpirun` ends the rest.
    universe: Mutex<Option<ManuallyDrop<Universe>>>,
}

pub(crate) fn join() -> Result<Arc<dyn Network>> {
    // The thread that sets the loop up and the one that runs it take turns.
    let started =
        mpi::initialize_with_threading(Threading::Serialized).filter(|(_, given)| *given >= Threading::Serialized);
    let (universe, _) =
        started.ok_or_else(|| ControlError::failed("MPI", "it is already in use, or does not allow threads"))?;
    let (rank, ranks) = (universe.world().rank() as usize, universe.world().size() as usize);
    Ok(Arc::new(Mpi { rank, ranks, universe: Mutex::new(Some(ManuallyDrop::new(universe))) }))
}

impl Network for Mpi {
    fn rank(&self) -> usize {
        self.rank
    }

    fn ranks(&self) -> usize {
        self.ranks
    }

    fn sum(&self, values: &mut [f32]) {
        SimpleCommunicator::world().all_reduce_into(&values.to_vec(), values, SystemOperation::sum());
    }

    fn send(&self, rank: usize, words: &[f32]) {
        SimpleCommunicator::world().process_at_rank(rank as i32).send(words);
    }

    fn try_receive(&self, rank: usize, words: &mut [f32]) -> Option<usize> {
        let (message, status) = SimpleCommunicator::world().process_at_rank(rank as i32).immediate_matched_probe()?;
        let len = status.count(f32::equivalent_datatype()) as usize;
        message.matched_receive_into(&mut words[..len]);
        Some(len)
    }

    fn leave(&self) {
        drop(self.universe.lock().ok().and_then(|mut universe| universe.take()).map(ManuallyDrop::into_inner));
    }
}
