//! Mission text, as the word numbers that networks read.

use std::fmt;

use auxrl_core::mixed::{spell, words};

use crate::cell::{Color, Thing};

/// The rows of a network's word embedding. The spare ones spell any other word.
pub const VOCABULARY_SIZE: usize = 64;
/// Four "put next" clauses with colours and locations throughout.
pub const MAX_WORDS: usize = 72;

macro_rules! vocabulary {
    ($($word:ident $text:literal)*) => {
        /// Trained weights depend on these numbers, and on how many there are.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Word { $($word),* }
        /// In the order of their numbers, from 1.
        pub const WORDS: &[&str] = &[$($text),*];
    };
}
vocabulary! {
    Go "go" To "to" Pick "pick" Up "up" Open "open" Put "put" Next "next" The "the" A "a"
    Object "object" Door "door" Key "key" Ball "ball" Box "box"
    Red "red" Green "green" Blue "blue" Purple "purple" Yellow "yellow" Grey "grey"
    In "in" Front "front" Of "of" You "you" Behind "behind" On "on" Your "your" Left "left" Right "right"
    And "and" Comma "," Then "then" After "after"
    Get "get" Goal "goal" Square "square" Avoid "avoid" Lava "lava" Find "find" Opening "opening" Use "use"
    Fetch "fetch" Must "must" Reach "reach" From "from" Room "room" Unlock "unlock" Matching "matching"
    At "at" End "end" Hallway "hallway" Traverse "traverse" Rooms "rooms" Near "near"
}
const _: () = assert!(WORDS.len() < VOCABULARY_SIZE);

/// The words that begin a phrase. A phrase of BabyAI's has one description.
pub const OPENERS: [u8; 4] =
    [Word::And.number(), Word::Then.number(), Word::After.number(), Word::Next.number()];

impl Word {
    const fn number(self) -> u8 {
        self as u8 + 1
    }
}

/// Adds the numbers of any text in lower case. A word that no level uses takes four.
pub fn read_mission(text: &str, numbers: &mut Vec<u8>) {
    for word in words(text) {
        match WORDS.iter().position(|&known| known == word) {
            Some(index) => numbers.push(index as u8 + 1),
            None => numbers.extend(spell::<4>(word, WORDS.len() as u8 + 1..=VOCABULARY_SIZE as u8 - 1)),
        }
    }
}

impl From<Color> for Word {
    fn from(color: Color) -> Self {
        [Self::Red, Self::Green, Self::Blue, Self::Purple, Self::Yellow, Self::Grey][color as usize]
    }
}

impl From<Thing> for Word {
    fn from(thing: Thing) -> Self {
        match thing {
            Thing::Door => Self::Door,
            Thing::Key => Self::Key,
            Thing::Ball => Self::Ball,
            Thing::Box => Self::Box,
            _ => Self::Object,
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Sentence(Vec<u8>);

impl Sentence {
    pub fn clear(&mut self) {
        self.0.clear();
    }

    pub fn say(&mut self, words: &[Word]) {
        self.0.extend(words.iter().map(|word| word.number()));
    }

    /// The words, numbered from 1.
    pub fn numbers(&self) -> &[u8] {
        &self.0
    }
}

impl fmt::Display for Sentence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (position, &number) in self.0.iter().enumerate() {
            let text = WORDS[usize::from(number) - 1];
            write!(f, "{}{text}", if position == 0 || text == "," { "" } else { " " })?;
        }
        Ok(())
    }
}

#[test]
fn missions_read_as_they_are_worded() {
    use auxrl_core::{Env, Observation};

    for level in crate::Level::all() {
        let env = crate::GridEnv::new(level);
        let mut numbers = Vec::new();
        read_mission(&env.mission_text(), &mut numbers);
        assert!(matches!(env.observe(), Observation::Symbolic { mission, .. } if mission == numbers));
    }
}
