//! BabyAI's missions: their structure and their wording.

mod description;
mod verifier;

pub use description::{Description, Location, Target};
pub use verifier::Verdict;

use crate::geometry::Pos;
use crate::words::{Sentence, Word};
use crate::world::{Id, Ids, World};

#[derive(Clone, Copy, Debug)]
pub enum Task {
    GoTo(Target),
    Pickup(Target),
    Open(Target),
    PutNext { moved: Target, fixed: Target },
}

impl Task {
    pub fn targets(self) -> impl Iterator<Item = Target> {
        let (first, second) = match self {
            Self::GoTo(target) | Self::Pickup(target) | Self::Open(target) => (target, None),
            Self::PutNext { moved, fixed } => (moved, Some(fixed)),
        };
        [first].into_iter().chain(second)
    }

    /// The objects that the task needs next.
    pub fn wanted(self, world: &World) -> Ids {
        match self {
            Self::PutNext { moved, fixed } if moved.objects.holds(world.carrying) => fixed.objects,
            Self::GoTo(target)
            | Self::Pickup(target)
            | Self::Open(target)
            | Self::PutNext { moved: target, .. } => target.objects,
        }
    }

    fn say(self, sentence: &mut Sentence) {
        let verbs: [&[Word]; 2] = match self {
            Self::GoTo(_) => [&[Word::Go, Word::To], &[]],
            Self::Pickup(_) => [&[Word::Pick, Word::Up], &[]],
            Self::Open(_) => [&[Word::Open], &[]],
            Self::PutNext { .. } => [&[Word::Put], &[Word::Next, Word::To]],
        };
        for (verb, target) in verbs.into_iter().zip(self.targets()) {
            sentence.say(verb);
            target.say(sentence);
        }
    }
}

/// A task, and how far it has come.
#[derive(Clone, Copy, Debug)]
struct Clause {
    task: Task,
    done: bool,
    /// What the agent carried when this clause was last checked.
    carried: Option<Id>,
}

/// One task, or two joined by "and", in any order.
#[derive(Clone, Copy, Debug)]
pub struct Stage([Option<Clause>; 2]);

impl Stage {
    pub fn new(first: Task, second: Option<Task>) -> Self {
        Self([Some(first), second].map(|task| task.map(|task| Clause { task, done: false, carried: None })))
    }

    fn clauses(&self) -> impl Iterator<Item = &Clause> + Clone {
        self.0.iter().flatten()
    }

    fn is_done(&self) -> bool {
        self.clauses().all(|clause| clause.done)
    }

    fn say(&self, sentence: &mut Sentence) {
        for (index, clause) in self.clauses().enumerate() {
            sentence.say(&[Word::And][..index]);
            clause.task.say(sentence);
        }
    }
}

#[derive(Clone, Debug)]
pub struct Mission {
    first: Stage,
    /// To be done once the first is.
    second: Option<Stage>,
    /// Worded "B after you A", not "A, then B".
    says_after: bool,
    /// Acting on the wrong object, or in the wrong order, fails the mission.
    pub strict: bool,
    /// Each object's place at the start or at the last drop action. Minigrid judges by these stale places.
    listed: Vec<Option<Pos>>,
}

impl From<Stage> for Mission {
    fn from(first: Stage) -> Self {
        Self { first, second: None, says_after: false, strict: false, listed: Vec::new() }
    }
}

impl From<Task> for Mission {
    fn from(task: Task) -> Self {
        Stage::new(task, None).into()
    }
}

impl Mission {
    pub fn strict(self, strict: bool) -> Self {
        Self { strict, ..self }
    }

    fn clauses(&self) -> impl Iterator<Item = &Clause> {
        self.first.clauses().chain(self.second.iter().flat_map(Stage::clauses))
    }

    pub fn tasks(&self) -> impl Iterator<Item = Task> {
        self.clauses().map(|clause| clause.task)
    }

    /// How many tasks are done.
    pub fn progress(&self) -> usize {
        self.clauses().filter(|clause| clause.done).count()
    }

    /// The tasks to work on now. Once all is done, those of the last stage.
    pub fn current(&self) -> impl Iterator<Item = Task> + Clone {
        let stage = self.second.as_ref().filter(|_| self.first.is_done()).unwrap_or(&self.first);
        stage.clauses().filter(|clause| !clause.done || stage.is_done()).map(|clause| clause.task)
    }

    /// Where the verifier takes these objects to be.
    pub fn listed_places(&self, ids: Ids) -> impl Iterator<Item = Pos> {
        ids.iter().filter_map(|id| self.listed[id])
    }

    pub fn say(&self, sentence: &mut Sentence) {
        let Some(second) = &self.second else { return self.first.say(sentence) };
        let (opening, link, closing) = match self.says_after {
            true => (second, [Word::After, Word::You], &self.first),
            false => (&self.first, [Word::Comma, Word::Then], second),
        };
        opening.say(sentence);
        sentence.say(&link);
        closing.say(sentence);
    }
}
