//! Missions: tasks, and how they join.

mod description;
mod task;
mod verifier;

pub use description::{Description, Location, Target};
pub use task::Task;
pub use verifier::Verdict;

use crate::geometry::Pos;
use crate::words::{Sentence, Word};
use crate::world::{Id, Ids};

/// A task, and how far it has come.
#[derive(Clone, Copy, Debug)]
struct Clause {
    task: Task,
    /// Acting on the wrong object fails the mission.
    strict: bool,
    done: bool,
    /// What the agent carried when this clause was last checked.
    carried: Option<Id>,
}

/// One task, or two joined by "and", in any order.
#[derive(Clone, Copy, Debug)]
pub struct Stage([Option<Clause>; 2]);

impl From<Task> for Stage {
    fn from(task: Task) -> Self {
        Self::new(task, None)
    }
}

impl Stage {
    pub fn new(first: Task, second: Option<Task>) -> Self {
        Self(
            [Some(first), second]
                .map(|task| task.map(|task| Clause { task, strict: false, done: false, carried: None })),
        )
    }

    pub fn strict(self, strict: bool) -> Self {
        Self(self.0.map(|clause| clause.map(|clause| Clause { strict, ..clause })))
    }

    pub fn then(self, second: Self) -> Mission {
        Mission::new(self, Some(second))
    }

    pub fn after(self, first: Self) -> Mission {
        Mission { says_after: true, ..first.then(self) }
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
    /// Each object's place at the start or at the last drop action. Minigrid judges by these stale places.
    listed: Vec<Option<Pos>>,
    named: Ids,
    strict: bool,
}

impl From<Stage> for Mission {
    fn from(first: Stage) -> Self {
        Self::new(first, None)
    }
}

impl From<Task> for Mission {
    fn from(task: Task) -> Self {
        Stage::from(task).into()
    }
}

impl Mission {
    fn new(first: Stage, second: Option<Stage>) -> Self {
        let clauses = first.clauses().chain(second.iter().flat_map(Stage::clauses));
        let targets = clauses.clone().flat_map(|clause| clause.task.targets());
        let named = Ids(targets.fold(0, |all, target| all | target.objects.0));
        let strict = clauses.into_iter().any(|clause| clause.strict);
        Self { first, second, says_after: false, listed: Vec::new(), named, strict }
    }

    /// The objects that any of its tasks refers to.
    pub fn named(&self) -> Ids {
        self.named
    }

    fn clauses(&self) -> impl Iterator<Item = &Clause> {
        self.first.clauses().chain(self.second.iter().flat_map(Stage::clauses))
    }

    pub fn tasks(&self) -> impl Iterator<Item = Task> {
        self.clauses().map(|clause| clause.task)
    }

    pub fn is_strict(&self) -> bool {
        self.strict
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
