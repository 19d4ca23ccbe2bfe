use std::cell::Cell;

use super::Advice;
use crate::geometry::Pose;

/// Recent advice by pose, for as long as nothing else changes. A learner dithers among a few poses.
#[derive(Clone)]
pub struct Memo {
    /// A bit for each entry that is current. It spares a look at the entry, which is rarely in cache.
    known: Cell<u64>,
    /// By heading, and by place within a square of four cells a side.
    entries: [Cell<Entry>; 64],
}

#[derive(Clone, Copy, Default)]
struct Entry {
    pos: [u8; 2],
    advice: Option<Advice>,
}

impl Default for Memo {
    fn default() -> Self {
        Self { known: Cell::new(0), entries: std::array::from_fn(|_| Cell::default()) }
    }
}

impl Memo {
    /// To be called when anything but the agent's pose changes.
    pub fn forget(&mut self) {
        self.known.set(0);
    }

    pub fn get(&self, pose: Pose, advise: impl FnOnce() -> Option<Advice>) -> Option<Advice> {
        let index = (pose.pos.y & 3 | (pose.pos.x & 3) << 2) as usize * 4 + pose.heading as usize;
        let entry = &self.entries[index];
        let pos = [pose.pos.x as u8, pose.pos.y as u8];
        if self.known.get() >> index & 1 == 1 && entry.get().pos == pos {
            return entry.get().advice;
        }
        let advice = advise();
        entry.set(Entry { pos, advice });
        self.known.update(|known| known | 1 << index);
        advice
    }
}
