use std::ops::Range;

use auxrl_core::seeds::Stream;
use auxrl_core::{Kind, Moments};
use ndarray::{ArrayView1, ArrayView2};
use rand::seq::SliceRandom;
use serde::{Deserialize, Serialize};

use crate::HeadSpecs;

/// Labels, their presence and the predictions made while acting. Row `env * steps + step` is one frame.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LabelBatch {
    #[serde(skip)]
    pub(crate) specs: HeadSpecs,
    pub(crate) rows: usize,
    pub(crate) heads: Vec<HeadRows>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct HeadRows {
    pub labels: Vec<f32>,
    pub present: Vec<bool>,
    /// Set where every label is known to be present.
    pub complete: bool,
    /// Empty where none were recorded.
    pub predictions: Vec<f32>,
    /// The count that this head's loss is a mean over: the labels present in the whole minibatch.
    pub total: usize,
}

impl LabelBatch {
    /// A batch in which every label is missing.
    pub(crate) fn missing(specs: &HeadSpecs, rows: usize) -> Self {
        let heads = specs.iter().map(|head| HeadRows {
            labels: vec![0.0; rows * head.kind.values()],
            present: vec![false; rows],
            complete: false,
            predictions: Vec::new(),
            total: 0,
        });
        Self { specs: specs.clone(), rows, heads: heads.collect() }
    }

    /// The batch that [`LabelBatch::flatten`] gave these rows for, or any others like them.
    pub fn from_flat(specs: &HeadSpecs, rows: usize, flat: &[f32]) -> Self {
        assert_eq!(flat.len(), rows * specs.values(), "the rows are for other heads");
        let mut batch = Self::missing(specs, rows);
        let mut first = 0;
        for (spec, head) in specs.iter().zip(&mut batch.heads) {
            let width = spec.kind.values();
            for (row, own) in flat.chunks(specs.values()).map(|row| &row[first..][..width]).enumerate() {
                if !own[0].is_nan() {
                    head.labels[row * width..][..width].copy_from_slice(own);
                    head.total += 1;
                    head.present[row] = true;
                }
            }
            first += width;
        }
        batch
    }

    /// A row of [`HeadSpecs::values`] numbers for each frame, with NaN for a missing label: the form for a replay buffer.
    pub fn flatten(&self) -> Vec<f32> {
        let mut flat = Vec::with_capacity(self.rows * self.specs.values());
        for row in 0..self.rows {
            for (spec, head) in self.specs.iter().zip(&self.heads) {
                let own = &head.labels[row * spec.kind.values()..][..spec.kind.values()];
                flat.extend(own.iter().map(|&label| if head.present[row] { label } else { f32::NAN }));
            }
        }
        flat
    }

    pub fn specs(&self) -> &HeadSpecs {
        &self.specs
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    /// A head's labels, a row for each frame. Those that are not [`LabelBatch::present`] mean nothing.
    pub fn labels(&self, head: &str) -> Option<ArrayView2<'_, f32>> {
        let index = self.index(head)?;
        ArrayView2::from_shape((self.rows, self.specs[index].kind.values()), &self.heads[index].labels).ok()
    }

    pub fn present(&self, head: &str) -> Option<ArrayView1<'_, bool>> {
        Some(ArrayView1::from(&self.heads[self.index(head)?].present))
    }

    /// A head's predictions while acting: logits for the binary and multiclass kinds, and the label's own
    /// units for the continuous ones. `None` where only labels were recorded.
    pub fn predictions(&self, head: &str) -> Option<ArrayView2<'_, f32>> {
        let index = self.index(head)?;
        ArrayView2::from_shape((self.rows, self.specs[index].kind.outputs()), &self.heads[index].predictions)
            .ok()
    }

    /// For each of the heads' outputs, those of its labels if it is continuous, and otherwise of none.
    pub fn moments(&self) -> impl Iterator<Item = Moments> {
        self.specs.iter().zip(&self.heads).flat_map(|(spec, head)| {
            (0..spec.kind.outputs()).map(|column| match spec.kind {
                Kind::Continuous(width) => Moments::of(head.column(column, width)),
                _ => Moments::default(),
            })
        })
    }

    fn index(&self, name: &str) -> Option<usize> {
        self.specs.iter().position(|head| self.specs.key(head) == name || head.full_name() == name)
    }

    /// The minibatch of these rows.
    pub fn select(&self, rows: &[usize]) -> Self {
        self.select_shard(rows, 0..rows.len())
    }

    /// The part `rows[shard]` of a minibatch. The losses of all its parts add up to the minibatch's loss.
    pub fn select_shard(&self, rows: &[usize], shard: Range<usize>) -> Self {
        fn gather<T: Copy>(values: &[T], width: usize, rows: &[usize]) -> Vec<T> {
            if width == 1 {
                return rows.iter().map(|&row| values[row]).collect();
            }
            let mut gathered = Vec::with_capacity(rows.len() * width);
            rows.iter().for_each(|&row| gathered.extend_from_slice(&values[row * width..][..width]));
            gathered
        }
        let own = &rows[shard];
        let heads = self.specs.iter().zip(&self.heads).map(|(spec, head)| HeadRows {
            labels: gather(&head.labels, spec.kind.values(), own),
            present: if head.complete { vec![true; own.len()] } else { gather(&head.present, 1, own) },
            complete: head.complete,
            predictions: gather(
                &head.predictions,
                spec.kind.outputs(),
                if head.predictions.is_empty() { &[] } else { own },
            ),
            total: head.count(rows),
        });
        Self { specs: self.specs.clone(), rows: own.len(), heads: heads.collect() }
    }

    /// For each head, how many of these rows have its label.
    pub fn counts(&self, rows: &[usize]) -> impl Iterator<Item = usize> {
        self.heads.iter().map(|head| head.count(rows))
    }

    /// As a part of a larger minibatch that has these [`LabelBatch::counts`], such as one that processes share.
    pub fn within(mut self, counts: &[usize]) -> Self {
        self.heads.iter_mut().zip(counts).for_each(|(head, &count)| head.total = count);
        self
    }

    /// Adds the rows of a batch for the same heads, such as that of further environments.
    pub fn append(&mut self, other: &Self) {
        assert_eq!(self.specs, other.specs, "the batches are for different heads");
        self.rows += other.rows;
        for (head, other) in self.heads.iter_mut().zip(&other.heads) {
            head.labels.extend_from_slice(&other.labels);
            head.present.extend_from_slice(&other.present);
            head.predictions.extend_from_slice(&other.predictions);
            head.total += other.total;
            head.complete &= other.complete;
        }
    }
}

impl HeadRows {
    fn count(&self, rows: &[usize]) -> usize {
        if self.complete { rows.len() } else { rows.iter().filter(|&&row| self.present[row]).count() }
    }

    /// Deals the labels at random among the rows that have one.
    pub fn shuffle(&mut self, width: usize, stream: &mut Stream) {
        let rows: Vec<usize> = (0..self.present.len()).filter(|&row| self.present[row]).collect();
        let mut sources = rows.clone();
        let labels = self.labels.clone();
        sources.shuffle(stream);
        for (row, source) in rows.into_iter().zip(sources) {
            self.labels[row * width..][..width].copy_from_slice(&labels[source * width..][..width]);
        }
    }

    /// One of the `width` numbers of each label that is present.
    pub fn column(&self, column: usize, width: usize) -> impl Iterator<Item = f32> + Clone {
        self.labels
            .chunks(width)
            .zip(&self.present)
            .filter(|&(_, &present)| present)
            .map(move |(label, _)| label[column])
    }
}
