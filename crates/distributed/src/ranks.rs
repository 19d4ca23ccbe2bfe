//! The processes of a cluster, as this crate needs them.

/// Processes of one program, numbered from 0. One thread of each uses this at a time. If one dies, all are ended.
pub trait Ranks: Send + Sync {
    fn rank(&self) -> usize;

    fn count(&self) -> usize;

    /// Writes each number, summed over all the ranks.
    fn sum(&self, own: &[f32], into: &mut [f32]);

    /// What each rank gave, in their order.
    fn gather(&self, own: &[u8]) -> Vec<Vec<u8>>;

    fn send(&self, to: usize, message: &[u8]);

    /// The next message from any rank, with that rank.
    fn receive(&self) -> (usize, Vec<u8>);
}
