use std::cell::Cell;

use super::Advice;
use crate::geometry::Pose;

/// Recent advice by pose, for as long as nothing else changes. A learner dithers among a few poses.
#[derive(Clone)]
pub struct Memo {
    /// Entries of earlier epochs are stale.
    epoch: u64,
    /// By heading, and by place within a square of four cells a side.
    entries: [Cell<Entry>; 64],
}

#[derive(Clone, Copy, Default)]
struct Entry {
    epoch: u64,
    pose: Pose,
    advice: Option<Advice>,
}

impl Default for Memo {
    fn default() -> Self {
        Self { epoch: 1, entries: std::array::from_fn(|_| Cell::default()) }
    }
}

impl Memo {
    /// To be called when anything but the agent's pose changes.
    pub fn forget(&mut self) {
        self.epoch += 1;
    }

    pub fn get(&self, pose: Pose, advise: impl FnOnce() -> Option<Advice>) -> Option<Advice> {
        let entry =
            &self.entries[(pose.pos.y & 3 | (pose.pos.x & 3) << 2) as usize * 4 + pose.heading as usize];
        if (entry.get().epoch, entry.get().pose) != (self.epoch, pose) {
            entry.set(Entry { epoch: self.epoch, pose, advice: advise() });
        }
        entry.get().advice
    }
}
