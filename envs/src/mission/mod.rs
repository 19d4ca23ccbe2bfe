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
        Mission { second: Some(second), ..self.into() }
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
}

impl From<Stage> for Mission {
    fn from(first: Stage) -> Self {
        Self { first, second: None, says_after: false, listed: Vec::new() }
    }
}

impl From<Task> for Mission {
    fn from(task: Task) -> Self {
        Stage::from(task).into()
    }
}

impl Mission {
    fn clauses(&self) -> impl Iterator<Item = &Clause> {
        self.first.clauses().chain(self.second.iter().flat_map(Stage::clauses))
    }

    pub fn tasks(&self) -> impl Iterator<Item = Task> {
        self.clauses().map(|clause| clause.task)
    }

    pub fn is_strict(&self) -> bool {
        self.clauses().any(|clause| clause.strict)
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
