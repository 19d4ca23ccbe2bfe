use super::Target;
use crate::geometry::Pos;
use crate::words::{Sentence, Word};
use crate::world::{Id, Ids, World};

/// One thing to do. The first four are BabyAI's, and the rest are the rules of MiniGrid's levels.
#[derive(Clone, Copy, Debug)]
pub enum Task {
    GoTo(Target),
    Pickup(Target),
    Open(Target),
    PutNext {
        moved: Target,
        fixed: Target,
    },
    /// Step onto the goal, and not into lava.
    Reach(Target),
    /// Say "done" beside the target, and toggle nothing.
    StopBeside(Target),
    /// As `PutNext`, but a corner counts, and any other pickup or drop fails.
    PutNear {
        moved: Target,
        fixed: Target,
    },
    /// Open the second door while the first is open.
    OpenInOrder {
        first: Target,
        second: Target,
    },
    /// Step onto the cell before the object that is like the cue, and not onto that before the other.
    Match {
        matching: Target,
        cue: Id,
        right: Pos,
        wrong: Pos,
    },
    /// Nothing to do.
    Roam,
}

impl Task {
    /// What the task refers to, in the order in which it is needed.
    pub fn targets(self) -> impl Iterator<Item = Target> {
        self.pair().into_iter().flatten()
    }

    fn pair(self) -> [Option<Target>; 2] {
        match self {
            Self::GoTo(target) | Self::Pickup(target) | Self::Open(target) => [Some(target), None],
            Self::Reach(target) | Self::StopBeside(target) | Self::Match { matching: target, .. } => {
                [Some(target), None]
            }
            Self::PutNext { moved, fixed } | Self::PutNear { moved, fixed } => [Some(moved), Some(fixed)],
            Self::OpenInOrder { first, second } => [Some(first), Some(second)],
            Self::Roam => [None, None],
        }
    }

    /// The objects that the task needs next.
    pub fn wanted(self, world: &World) -> Ids {
        self.next_target(world).map_or(Ids::default(), |target| target.objects)
    }

    pub fn next_target(self, world: &World) -> Option<Target> {
        self.pair()[usize::from(self.is_halfway(world))]
    }

    /// Whether it has moved on from its first target to its second.
    pub fn is_halfway(self, world: &World) -> bool {
        match self {
            Self::PutNext { moved, .. } | Self::PutNear { moved, .. } => moved.objects.holds(world.carrying),
            Self::OpenInOrder { first, .. } => first.is_open(world),
            _ => false,
        }
    }

    /// Words one of BabyAI's tasks.
    pub(super) fn say(self, sentence: &mut Sentence) {
        let verbs: &[&[Word]] = match self {
            Self::GoTo(_) => &[&[Word::Go, Word::To]],
            Self::Pickup(_) => &[&[Word::Pick, Word::Up]],
            Self::Open(_) => &[&[Word::Open]],
            Self::PutNext { .. } => &[&[Word::Put], &[Word::Next, Word::To]],
            _ => &[],
        };
        for (verb, target) in verbs.iter().zip(self.targets()) {
            sentence.say(verb);
            target.say(sentence);
        }
    }
}
