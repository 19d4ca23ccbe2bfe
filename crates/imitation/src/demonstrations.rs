//! Recorded episodes, in flat arrays.

use std::ops::Range;

use auxrl_core::{ActionKind, EnvSpec, Kind, LabelSpec, ObservationSpace, Observations};
use hashbrown::HashMap;

/// Episodes, one after another. A frame is an observation that was acted on.
#[derive(Clone)]
pub struct Demonstrations {
    pub spec: EnvSpec,
    /// For each episode.
    pub seeds: Vec<u64>,
    pub successes: Vec<u8>,
    /// For each episode, the frames up to its end.
    pub ends: Vec<u64>,
    /// For each frame, its observation's numbers, and its symbols other than a mission's words.
    pub numbers: Vec<f32>,
    pub symbols: Vec<u8>,
    /// For each frame of a symbolic space, its row of `missions`.
    pub mission_rows: Vec<u32>,
    /// Words, padded with 0.
    pub missions: Vec<u8>,
    pub actions: Vec<f32>,
    pub rewards: Vec<f32>,
    pub labels: Vec<Label>,
}

/// NaN is a missing label.
#[derive(Clone)]
pub struct Label {
    pub spec: LabelSpec,
    /// For each frame.
    pub values: Vec<f32>,
    /// For each episode, that of the observation that its last action led to. Empty for an outcome.
    pub last: Vec<f32>,
}

impl Demonstrations {
    /// None yet, of an environment like this one and with these labels.
    pub fn new(spec: &EnvSpec, labels: &[LabelSpec]) -> Self {
        let label = |spec: &LabelSpec| Label { spec: spec.clone(), values: Vec::new(), last: Vec::new() };
        Self {
            spec: spec.clone(),
            seeds: Vec::new(),
            successes: Vec::new(),
            ends: Vec::new(),
            numbers: Vec::new(),
            symbols: Vec::new(),
            mission_rows: Vec::new(),
            missions: Vec::new(),
            actions: Vec::new(),
            rewards: Vec::new(),
            labels: labels.iter().map(label).collect(),
        }
    }

    pub fn episodes(&self) -> usize {
        self.ends.len()
    }

    /// About how much hidden state they take.
    pub fn bytes(&self) -> usize {
        let labels = self.labels.iter().map(|label| label.values.len() + label.last.len()).sum::<usize>();
        let floats =
            self.numbers.len() + self.mission_rows.len() + self.actions.len() + self.rewards.len() + labels;
        size_of::<f32>() * floats + self.symbols.len() + self.missions.len()
    }

    /// The frames of these episodes.
    pub fn frames(&self, episodes: Range<usize>) -> Range<usize> {
        let start = |episode: usize| episode.checked_sub(1).map_or(0, |before| self.ends[before] as usize);
        start(episodes.start)..start(episodes.end)
    }

    /// How many numbers, symbols and words of a mission a frame has.
    pub fn widths(&self) -> [usize; 3] {
        let (numbers, symbols) = Observations::widths(self.spec.observation);
        let words =
            if let ObservationSpace::Symbolic(space) = self.spec.observation { space.max_words } else { 0 };
        [numbers, symbols - words, words]
    }

    pub fn action(&self, frame: usize) -> &[f32] {
        let width = self.spec.action_kind.width(self.spec.actions);
        &self.actions[frame * width..][..width]
    }

    pub(crate) fn observe_into(&self, frame: usize, (numbers, symbols): (&mut [f32], &mut [u8])) {
        let [count, cells, words] = self.widths();
        numbers.copy_from_slice(&self.numbers[frame * count..][..count]);
        symbols[..cells].copy_from_slice(&self.symbols[frame * cells..][..cells]);
        if words > 0 {
            symbols[cells..]
                .copy_from_slice(&self.missions[self.mission_rows[frame] as usize * words..][..words]);
        }
    }

    pub(crate) fn push_observation(&mut self, (numbers, symbols): (&[f32], &[u8])) {
        let (cells, words) = symbols.split_at(self.widths()[1]);
        self.numbers.extend_from_slice(numbers);
        self.symbols.extend_from_slice(cells);
        if !words.is_empty() {
            if !self.missions.ends_with(words) {
                self.missions.extend_from_slice(words);
            }
            self.mission_rows.push((self.missions.len() / words.len() - 1) as u32);
        }
    }

    /// Moves the episodes of `other`, which has the same labels, to the end.
    pub fn append(&mut self, other: &mut Self) {
        let frames = self.rewards.len() as u64;
        let missions = self.missions.len() / self.widths()[2].max(1);
        self.ends.extend(other.ends.drain(..).map(|end| frames + end));
        self.mission_rows.extend(other.mission_rows.drain(..).map(|row| missions as u32 + row));
        self.seeds.append(&mut other.seeds);
        self.successes.append(&mut other.successes);
        self.numbers.append(&mut other.numbers);
        self.symbols.append(&mut other.symbols);
        self.missions.append(&mut other.missions);
        self.actions.append(&mut other.actions);
        self.rewards.append(&mut other.rewards);
        for (label, other) in self.labels.iter_mut().zip(&mut other.labels) {
            label.values.append(&mut other.values);
            label.last.append(&mut other.last);
        }
    }

    /// Keeps each mission once.
    pub fn merge_missions(&mut self) {
        let all = std::mem::take(&mut self.missions);
        let mut known = HashMap::new();
        let rows = all.chunks(self.widths()[2].max(1)).map(|words| {
            let next = known.len() as u32;
            *known.entry(words).or_insert_with(|| {
                self.missions.extend_from_slice(words);
                next
            })
        });
        let rows: Vec<u32> = rows.collect();
        self.mission_rows.iter_mut().for_each(|row| *row = rows[*row as usize]);
    }

    /// Says what is wrong with any values other than the labels. The arrays' lengths must already agree.
    pub fn check(&self) -> Result<(), String> {
        let require = |holds: bool, problem: &str| if holds { Ok(()) } else { Err(problem.to_owned()) };
        require(self.episodes() > 0, "it holds no episodes")?;
        require(
            self.ends[0] > 0 && self.ends.is_sorted_by(|end, next| end < next),
            "an episode has no frames",
        )?;
        require(
            self.frames(0..self.episodes()).end == self.rewards.len(),
            "its episodes do not add up to its frames",
        )?;
        require(self.numbers.iter().all(|number| number.is_finite()), "an observation is not finite")?;
        require(self.rewards.iter().all(|reward| reward.is_finite()), "a reward is not finite")?;
        if let ObservationSpace::Symbolic(space) = self.spec.observation {
            let largest = |symbols: &[u8]| usize::from(symbols.iter().fold(0, |most, &next| next.max(most)));
            require(largest(&self.symbols) < space.codes(), "a cell is out of range")?;
            require(largest(&self.missions) < space.vocabulary, "a word is out of range")?;
            let count = self.missions.len() / space.max_words;
            require(
                self.mission_rows.iter().all(|&row| (row as usize) < count),
                "a frame names a mission that it lacks",
            )?;
        }
        let kinds = match &self.spec.action_kind {
            ActionKind::Choice => vec![Kind::Multiclass(self.spec.actions)],
            ActionKind::Choices(sizes) => sizes.iter().copied().map(Kind::Multiclass).collect(),
            ActionKind::Numbers => vec![Kind::Continuous(1)],
        };
        if let Some((action, kind)) =
            self.actions.iter().zip(kinds.iter().cycle()).find(|(action, kind)| !kind.admits(**action))
        {
            return Err(format!("an action is {action}, not {}", kind.range()));
        }
        Ok(())
    }

    /// [`Demonstrations::check`] for the labels, which [`crate::record`] has already checked if it made them.
    pub fn check_labels(&self) -> Result<(), String> {
        for Label { spec, values, last } in &self.labels {
            if let Some(value) = spec.kind.first_refused(values).or(spec.kind.first_refused(last)) {
                return Err(format!("a label of `{}` is {value}, not {}", spec.name, spec.kind.range()));
            }
        }
        Ok(())
    }
}
