//! Turns each sequence of frames into a sequence for each phrase of its missions.

use auxrl_core::{Observation, ObservationSpace, Observations, SymbolicSpace};
use auxrl_kernels::ops::Attend;

use crate::Sequences;
use crate::symbolic::mission;

/// The last one takes the rest of a longer mission.
pub const MAX_PHRASES: usize = 8;

pub struct Split {
    observations: Observations,
    last_actions: Vec<Option<u32>>,
    steps: usize,
    /// For each new sequence: the number of the original times [`MAX_PHRASES`], plus that of the phrase.
    pub slots: Vec<usize>,
    /// For each row, that of the same frame's next phrase. The first follows the last.
    pub next: Vec<u32>,
    pub attention: Attend,
}

impl Split {
    /// The observation space of the frames of one phrase. Each opener has two more words: for an earlier phrase, and for a later one.
    pub fn space(whole: SymbolicSpace) -> SymbolicSpace {
        SymbolicSpace {
            vocabulary: whole.vocabulary + 2 * whole.openers.len(),
            max_words: whole.max_words,
            ..whole
        }
    }

    pub fn of(input: Sequences) -> Self {
        let Sequences { observations, steps, .. } = input;
        let ObservationSpace::Symbolic(space) = observations.space() else {
            unreachable!("only symbolic observations have a mission")
        };
        let frames: Vec<_> = observations.symbol_rows().map(|row| row.split_at(space.cells())).collect();
        // A mission is cut once for each run of frames that have it.
        let mut missions = Vec::new();
        let mut mission_of = Vec::with_capacity(frames.len());
        for run in frames.chunk_by(|frame, next| frame.1 == next.1) {
            mission_of.extend(std::iter::repeat_n(missions.len(), run.len()));
            missions.push(Phrases::of(mission::spoken(run[0].1), space));
        }
        let count = |frame: usize| missions[mission_of[frame]].count;
        let sequences = (0..frames.len()).step_by(steps).map(|first| first..first + steps);
        let widths: Vec<usize> = sequences.clone().map(|own| own.map(count).fold(1, usize::max)).collect();
        let rows = widths.iter().sum::<usize>() * steps;
        let mut split = Self {
            observations: Observations::zeros(ObservationSpace::Symbolic(Self::space(space)), rows),
            last_actions: Vec::with_capacity(rows),
            steps,
            slots: Vec::with_capacity(rows / steps),
            next: Vec::with_capacity(rows),
            attention: Attend::new(steps),
        };
        for (sequence, (own, width)) in sequences.zip(widths).enumerate() {
            let first = split.next.len();
            own.clone().for_each(|frame| split.attention.add_frame(first + frame - own.start, count(frame)));
            for slot in 0..width {
                split.slots.push(sequence * MAX_PHRASES + slot);
                for (step, frame) in own.clone().enumerate() {
                    // Where another episode of the sequence has more phrases, a copy fills the place, unattended.
                    let phrase = slot.min(count(frame) - 1);
                    let mission = missions[mission_of[frame]].words(phrase);
                    let observation = Observation::Symbolic { cells: frames[frame].0, mission };
                    split.observations.set(split.next.len(), observation).expect("a phrase fits its space");
                    split.last_actions.push(input.last_actions[frame]);
                    split.next.push((first + (phrase + 1) % count(frame) * steps + step) as u32);
                }
            }
        }
        split
    }

    pub fn sequences(&self) -> Sequences<'_> {
        let Self { observations, last_actions, steps, .. } = self;
        Sequences { observations, last_actions, repeats: &[], steps: *steps }
    }
}

/// Each phrase's own words, and a word for the opener of each other phrase, which tell its turn.
struct Phrases {
    words: Vec<u8>,
    bounds: [usize; MAX_PHRASES + 1],
    count: usize,
}

impl Phrases {
    fn of(mission: &[u8], SymbolicSpace { vocabulary, openers, .. }: SymbolicSpace) -> Self {
        // Where each phrase starts, and which opener it starts with.
        let mut starts = [mission.len(); MAX_PHRASES + 1];
        let mut kinds = [0; MAX_PHRASES];
        let mut count = 1;
        starts[0] = 0;
        for (place, word) in mission.iter().enumerate().skip(1) {
            if let Some(kind) =
                openers.iter().position(|opener| opener == word).filter(|_| count < MAX_PHRASES)
            {
                starts[count] = place;
                kinds[count] = kind;
                count += 1;
            }
        }
        let mut words = Vec::with_capacity(mission.len() + count * count);
        let mut bounds = [0; MAX_PHRASES + 1];
        for phrase in 0..count {
            words.extend_from_slice(&mission[starts[phrase]..starts[phrase + 1]]);
            let others = (1..count).filter(|&other| other != phrase);
            words.extend(
                others.map(|other| (vocabulary + 2 * kinds[other] + usize::from(other > phrase)) as u8),
            );
            bounds[phrase + 1] = words.len();
        }
        Self { words, bounds, count }
    }

    fn words(&self, phrase: usize) -> &[u8] {
        &self.words[self.bounds[phrase]..self.bounds[phrase + 1]]
    }
}

#[test]
fn a_mission_is_cut_before_each_opener() {
    let backdrops = &SymbolicSpace::NO_BACKDROPS;
    let space = SymbolicSpace {
        shape: [1, 1],
        parts: [1; 3],
        vocabulary: 10,
        max_words: 12,
        openers: &[8, 9],
        backdrops,
    };
    let cut = |mission: &[u8]| {
        let phrases = Phrases::of(mission, space);
        (0..phrases.count).map(|phrase| phrases.words(phrase).to_vec()).collect::<Vec<_>>()
    };
    assert_eq!(cut(&[]), [[0_u8; 0]]);
    assert_eq!(cut(&[8, 1]), [[8, 1]]);
    assert_eq!(cut(&[1, 2, 9, 3, 8, 4]), [vec![1, 2, 13, 11], vec![9, 3, 11], vec![8, 4, 12]]);
    let long = cut(&[8; 12]);
    assert_eq!((long.len(), &long[7][..]), (MAX_PHRASES, &[8, 8, 8, 8, 8, 10, 10, 10, 10, 10, 10][..]));
}
