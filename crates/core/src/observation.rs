use std::ops::Range;

use crate::MixedSpace;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ObservationSpace {
    /// This many numbers.
    Vector(usize),
    Symbolic(SymbolicSpace),
    Mixed(MixedSpace),
}

/// A view made of symbolic cells, and a mission made of words.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SymbolicSpace {
    /// The view's lines, and the cells in each line.
    pub shape: [usize; 2],
    /// How many values each of a cell's three parts has, such as its type, colour and state. A cell's code
    /// is its parts as the digits of one byte, the first part being the most significant.
    pub parts: [usize; 3],
    /// Words are numbered from 1, and below this.
    pub vocabulary: usize,
    pub max_words: usize,
    /// The words that begin a new phrase of a mission, such as "and" and "then". It may be empty.
    pub openers: &'static [u8],
    /// For each code, the one that usually surrounds it: floor for a ball, and itself for floor. It affects
    /// only speed and rounding, since a view is summed as patches of backdrop and the few things on them.
    pub backdrops: &'static [u8; 256],
}

impl SymbolicSpace {
    /// Every code as its own backdrop.
    pub const NO_BACKDROPS: [u8; 256] = {
        let mut table = [0; 256];
        let mut code = 0;
        while code < 256 {
            table[code] = code as u8;
            code += 1;
        }
        table
    };

    pub const fn cells(&self) -> usize {
        self.shape[0] * self.shape[1]
    }

    pub const fn codes(&self) -> usize {
        self.parts[0] * self.parts[1] * self.parts[2]
    }

    /// `None` where a part is out of range.
    pub fn encode(&self, parts: [u8; 3]) -> Option<u8> {
        let mut digits = parts.into_iter().map(usize::from).zip(self.parts);
        digits
            .try_fold(0, |code, (part, values)| (part < values).then_some(code * values + part))
            .map(|code| code as u8)
    }

    pub const fn decode(&self, code: u8) -> [usize; 3] {
        let code = code as usize;
        let [_, second, third] = self.parts;
        [code / (second * third), code / third % second, code % third]
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Observation<'a> {
    Vector(Vec<f32>),
    Symbolic { cells: &'a [u8], mission: &'a [u8] },
    Mixed { numbers: &'a [f32], bytes: &'a [u8] },
}

#[derive(Debug, thiserror::Error)]
#[error("the observation {0}")]
pub struct ObservationError(String);

/// Rows of observations, in flat buffers.
#[derive(Clone, Debug, PartialEq)]
pub struct Observations {
    space: ObservationSpace,
    rows: usize,
    /// The numbers and the symbols in a row.
    widths: (usize, usize),
    numbers: Vec<f32>,
    /// For each row, its cells and then its words, padded with 0.
    symbols: Vec<u8>,
    /// The labels that are inputs of a privileged critic or an oracle, and how many a row has.
    labels: Vec<f32>,
    label_width: usize,
}

impl Observations {
    pub fn zeros(space: ObservationSpace, rows: usize) -> Self {
        let widths @ (numbers, symbols) = Self::widths(space);
        Self {
            space,
            rows,
            widths,
            numbers: vec![0.0; rows * numbers],
            symbols: vec![0; rows * symbols],
            labels: Vec::new(),
            label_width: 0,
        }
    }

    /// With room for this many [`Observations::labels`] in each row, which start as missing.
    pub fn with_labels(self, label_width: usize) -> Self {
        Self { labels: vec![f32::NAN; self.rows * label_width], label_width, ..self }
    }

    /// The elements of the labels that come with an observation as inputs. NaN is a missing one.
    pub fn labels(&self, row: usize) -> &[f32] {
        &self.labels[row * self.label_width..][..self.label_width]
    }

    pub fn labels_mut(&mut self, row: usize) -> &mut [f32] {
        &mut self.labels[row * self.label_width..][..self.label_width]
    }

    /// How many numbers and how many symbols a row has.
    pub fn widths(space: ObservationSpace) -> (usize, usize) {
        match space {
            ObservationSpace::Vector(size) => (size, 0),
            ObservationSpace::Symbolic(space) => (0, space.cells() + space.max_words),
            ObservationSpace::Mixed(space) => space.widths(),
        }
    }

    pub fn bytes_per_row(space: ObservationSpace) -> usize {
        let (numbers, symbols) = Self::widths(space);
        numbers * size_of::<f32>() + symbols
    }

    pub fn space(&self) -> ObservationSpace {
        self.space
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    /// The vector observations, row after row.
    pub fn numbers(&self) -> &[f32] {
        &self.numbers
    }

    /// One observation's numbers and symbols.
    pub fn row(&self, row: usize) -> (&[f32], &[u8]) {
        let (numbers, symbols) = self.widths;
        (&self.numbers[row * numbers..][..numbers], &self.symbols[row * symbols..][..symbols])
    }

    /// A mission comes with its padding.
    pub fn get(&self, row: usize) -> Observation<'_> {
        let (numbers, bytes) = self.row(row);
        match self.space {
            ObservationSpace::Vector(_) => Observation::Vector(numbers.into()),
            ObservationSpace::Mixed(_) => Observation::Mixed { numbers, bytes },
            ObservationSpace::Symbolic(space) => {
                let (cells, mission) = bytes.split_at(space.cells());
                Observation::Symbolic { cells, mission }
            }
        }
    }

    /// For copying back what [`Observations::row`] gave. Nothing is checked.
    pub fn row_mut(&mut self, row: usize) -> (&mut [f32], &mut [u8]) {
        let (numbers, symbols) = self.widths;
        (&mut self.numbers[row * numbers..][..numbers], &mut self.symbols[row * symbols..][..symbols])
    }

    /// For each symbolic observation, its cells and then its words, padded with 0.
    pub fn symbol_rows(&self) -> impl ExactSizeIterator<Item = &[u8]> {
        self.symbols.chunks_exact(self.widths.1.max(1))
    }

    pub fn set(&mut self, row: usize, observation: Observation) -> Result<(), ObservationError> {
        let refuse = |problem: String| Err(ObservationError(problem));
        match (&self.space, observation) {
            (ObservationSpace::Vector(_), Observation::Vector(numbers)) => self.set_numbers(row, &numbers)?,
            (ObservationSpace::Mixed(_), Observation::Mixed { numbers, bytes }) => {
                if bytes.len() != self.widths.1 {
                    return refuse(format!("has {} bytes, not {}", bytes.len(), self.widths.1));
                }
                self.symbols[row * bytes.len()..][..bytes.len()].copy_from_slice(bytes);
                self.set_numbers(row, numbers)?;
            }
            (ObservationSpace::Symbolic(space), Observation::Symbolic { cells, mission }) => {
                if cells.len() != space.cells() || mission.len() > space.max_words {
                    return refuse(format!(
                        "has {} cells and {} words, not {} and at most {}",
                        cells.len(),
                        mission.len(),
                        space.cells(),
                        space.max_words
                    ));
                }
                let largest =
                    |symbols: &[u8]| usize::from(symbols.iter().fold(0, |most, &next| next.max(most)));
                if largest(cells) >= space.codes() || largest(mission) >= space.vocabulary {
                    return refuse("holds a cell or a word that is out of range".into());
                }
                let width = space.cells() + space.max_words;
                let (own_cells, words) = self.symbols[row * width..][..width].split_at_mut(space.cells());
                own_cells.copy_from_slice(cells);
                words[..mission.len()].copy_from_slice(mission);
                words[mission.len()..].fill(0);
            }
            _ => return refuse("is not of the kind declared".into()),
        }
        Ok(())
    }

    fn set_numbers(&mut self, row: usize, numbers: &[f32]) -> Result<(), ObservationError> {
        let size = self.widths.0;
        if numbers.len() != size {
            return Err(ObservationError(format!("has {} numbers, not {size}", numbers.len())));
        }
        if let Some(number) = numbers.iter().find(|number| !number.is_finite()) {
            return Err(ObservationError(format!("holds {number}")));
        }
        self.numbers[row * size..][..size].copy_from_slice(numbers);
        Ok(())
    }

    /// Copies `rows` of `source` to the rows from `first` on.
    pub fn copy_from(&mut self, first: usize, source: &Self, rows: Range<usize>) {
        fn copy<T: Copy>(to: &mut [T], first: usize, from: &[T], rows: &Range<usize>, width: usize) {
            let from = &from[rows.start * width..rows.end * width];
            to[first * width..][..from.len()].copy_from_slice(from);
        }
        let (numbers, symbols) = self.widths;
        copy(&mut self.numbers, first, &source.numbers, &rows, numbers);
        copy(&mut self.symbols, first, &source.symbols, &rows, symbols);
        copy(&mut self.labels, first, &source.labels, &rows, self.label_width);
    }

    /// Some of the sequences, where each `steps` rows are one.
    pub fn select(&self, sequences: &[usize], steps: usize) -> Self {
        let mut selected = Self::zeros(self.space, sequences.len() * steps).with_labels(self.label_width);
        for (to, &from) in sequences.iter().enumerate() {
            selected.copy_from(to * steps, self, from * steps..(from + 1) * steps);
        }
        selected
    }

    pub fn append(&mut self, other: &Self) {
        self.rows += other.rows;
        self.numbers.extend_from_slice(&other.numbers);
        self.symbols.extend_from_slice(&other.symbols);
        self.labels.extend_from_slice(&other.labels);
    }
}
