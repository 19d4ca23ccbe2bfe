use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use auxrl_core::seeds::Stream;
use auxrl_core::{Kind, Moments};
use ndarray::{ArrayView1, ArrayView2};
use rand::seq::SliceRandom;
use serde::{Deserialize, Serialize};

use crate::loss::HeadLoss;
use crate::{HeadSpec, HeadSpecs};

/// Labels, their presence and the predictions made while acting. Row `env * steps + step` is one frame.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LabelBatch {
    #[serde(skip)]
    pub(crate) specs: HeadSpecs,
    pub(crate) rows: usize,
    pub(crate) heads: Vec<HeadRows>,
    /// The rows that an updater has taken a loss on, of this batch and of all its minibatches.
    #[serde(skip)]
    trained: Arc<AtomicUsize>,
    /// The rows of the batch that this is a minibatch of, if it is one.
    #[serde(skip)]
    whole: Option<usize>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct HeadRows {
    /// In a row that is present, NaN is a missing element.
    pub labels: Vec<f32>,
    pub present: Vec<bool>,
    /// Set where every element is known to be present.
    #[serde(default)]
    pub complete: bool,
    /// Empty where none were recorded.
    pub predictions: Vec<f32>,
    /// The count that this head's loss is a mean over: the elements present in the whole minibatch.
    pub total: usize,
}

/// The most outputs, over all frames, that a head's prior and scale are updated from at once.
const SAMPLED_OUTPUTS: usize = 1 << 18;

impl LabelBatch {
    /// A batch in which every label is missing.
    pub(crate) fn missing(specs: &HeadSpecs, rows: usize) -> Self {
        let heads = specs.iter().map(|head| HeadRows::missing(head, rows)).collect();
        Self { specs: specs.clone(), rows, heads, trained: Arc::default(), whole: None }
    }

    /// Counts these rows as trained on. Tells whether they fall in the first epoch over their batch.
    pub(crate) fn take_fresh(&self) -> bool {
        self.trained.fetch_add(self.rows, Ordering::Relaxed) < self.whole.unwrap_or(self.rows)
    }

    /// The batch that [`LabelBatch::flatten`] gave these rows for, or any others like them.
    pub fn from_flat(specs: &HeadSpecs, rows: usize, flat: &[f32]) -> Self {
        let values = specs.values();
        assert_eq!(flat.len(), rows * values, "the rows are for other heads");
        let mut batch = Self::missing(specs, rows);
        let mut first = 0;
        for (spec, head) in specs.iter().zip(&mut batch.heads) {
            let width = spec.values();
            for (row, own) in flat.chunks(values).map(|row| &row[first..][..width]).enumerate() {
                if own.iter().any(|element| !element.is_nan()) {
                    head.labels[row * width..][..width].copy_from_slice(own);
                    head.present[row] = true;
                }
            }
            head.recount();
            first += width;
        }
        batch
    }

    /// A row of [`HeadSpecs::values`] numbers for each frame, with NaN for a missing label: the form for a replay buffer.
    pub fn flatten(&self) -> Vec<f32> {
        let mut flat = Vec::with_capacity(self.rows * self.specs.values());
        for row in 0..self.rows {
            for (spec, head) in self.specs.iter().zip(&self.heads) {
                let own = &head.labels[row * spec.values()..][..spec.values()];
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

    /// A head's labels, a row for each frame. Those that are not [`LabelBatch::present`] mean nothing, and in the others
    /// NaN is a missing element.
    pub fn labels(&self, head: &str) -> Option<ArrayView2<'_, f32>> {
        let index = self.index(head)?;
        ArrayView2::from_shape((self.rows, self.specs[index].values()), &self.heads[index].labels).ok()
    }

    pub fn present(&self, head: &str) -> Option<ArrayView1<'_, bool>> {
        Some(ArrayView1::from(&self.heads[self.index(head)?].present))
    }

    /// A head's predictions while acting: logits for the binary and multiclass kinds, and the label's own
    /// units for the continuous ones. `None` where only labels were recorded.
    pub fn predictions(&self, head: &str) -> Option<ArrayView2<'_, f32>> {
        let index = self.index(head)?;
        ArrayView2::from_shape((self.rows, self.specs[index].outputs()), &self.heads[index].predictions).ok()
    }

    /// For each of the heads' outputs, the moments of its labels. A class's are those of its one-hot flag.
    pub fn moments(&self) -> impl Iterator<Item = Moments> {
        self.specs.iter().zip(&self.heads).flat_map(|(spec, head)| head.moments(spec))
    }

    fn index(&self, name: &str) -> Option<usize> {
        self.specs.place(name).filter(|&place| place < self.specs.len())
    }

    /// The minibatch of these rows.
    pub fn select(&self, rows: &[usize]) -> Self {
        self.select_shard(rows, 0..rows.len())
    }

    /// The part `rows[shard]` of a minibatch. The losses of all its parts add up to the minibatch's loss.
    pub fn select_shard(&self, rows: &[usize], shard: Range<usize>) -> Self {
        let own = &rows[shard];
        let heads = self.specs.iter().zip(&self.heads);
        let heads = heads.map(|(spec, head)| HeadRows {
            total: head.count(rows.iter().copied()),
            ..head.select(spec, own)
        });
        Self {
            specs: self.specs.clone(),
            rows: own.len(),
            heads: heads.collect(),
            trained: self.trained.clone(),
            whole: self.whole.or(Some(self.rows)),
        }
    }

    /// For each head, how many elements of its label these rows have.
    pub fn counts(&self, rows: &[usize]) -> impl Iterator<Item = usize> {
        self.heads.iter().map(|head| head.count(rows.iter().copied()))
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
    pub fn missing(spec: &HeadSpec, rows: usize) -> Self {
        Self {
            labels: vec![0.0; rows * spec.values()],
            present: vec![false; rows],
            complete: false,
            predictions: Vec::new(),
            total: 0,
        }
    }

    fn width(&self) -> usize {
        self.labels.len() / self.present.len().max(1)
    }

    /// The elements that are present in these rows.
    fn count(&self, rows: impl ExactSizeIterator<Item = usize>) -> usize {
        let width = self.width();
        if self.complete {
            return rows.len() * width;
        }
        let elements = |row: usize| {
            self.labels[row * width..][..width].iter().filter(|element| !element.is_nan()).count()
        };
        rows.filter(|&row| self.present[row]).map(elements).sum()
    }

    /// Makes these rows the whole of their minibatch.
    pub fn recount(&mut self) {
        self.total = self.count(0..self.present.len());
        self.complete = self.total == self.labels.len();
    }

    /// The terms that the minibatch's loss is a mean over.
    pub fn terms(&self, spec: &HeadSpec) -> usize {
        if spec.kind == Kind::Angle { 2 * self.total } else { self.total }
    }

    /// What the outputs are held to, frame after frame, with NaN for what is missing. An angle becomes its cosine and its sine.
    pub fn targets(&self, spec: &HeadSpec) -> Vec<f32> {
        let mut targets = self.labels.clone();
        for (row, _) in targets.chunks_mut(spec.values()).zip(&self.present).filter(|(_, present)| !**present)
        {
            row.fill(f32::NAN);
        }
        if spec.kind == Kind::Angle {
            targets.iter().flat_map(|angle| [angle.cos(), angle.sin()]).collect()
        } else {
            targets
        }
    }

    /// Evenly spaced rows, as many as a head's moments need.
    pub fn sampled(rows: usize, spec: &HeadSpec) -> impl ExactSizeIterator<Item = usize> + use<> {
        (0..rows).step_by((rows * spec.outputs() / SAMPLED_OUTPUTS) | 1)
    }

    /// For each of the head's outputs.
    pub fn moments(&self, spec: &HeadSpec) -> Vec<Moments> {
        let sample = self.select(spec, &Vec::from_iter(Self::sampled(self.present.len(), spec)));
        if spec.is_standardized() {
            // These labels can be of any size, so they need 64 bits.
            let targets = sample.targets(spec);
            let column = |output: usize| {
                targets.iter().skip(output).step_by(spec.outputs()).copied().filter(|target| !target.is_nan())
            };
            return (0..spec.outputs()).map(|output| Moments::of(column(output))).collect();
        }
        // The others' moments are among their metrics, whatever the outputs.
        let mut gradient = vec![0.0; sample.present.len() * spec.outputs()];
        let units = vec![spec.units(Moments::default()); spec.outputs()];
        let metrics = HeadLoss { spec, outputs: &gradient.clone(), units: &units, rows: &sample }
            .sum(0.0, &mut gradient);
        let mut moments: Vec<Moments> = metrics.outputs.iter().map(|output| output.labels).collect();
        moments.resize(spec.outputs(), Moments::default());
        moments
    }

    /// These rows, with the `total` left as it is.
    fn select(&self, spec: &HeadSpec, rows: &[usize]) -> Self {
        Self {
            labels: gather(&self.labels, spec.values(), rows),
            present: if self.complete { vec![true; rows.len()] } else { gather(&self.present, 1, rows) },
            predictions: gather(
                &self.predictions,
                spec.outputs(),
                if self.predictions.is_empty() { &[] } else { rows },
            ),
            ..*self
        }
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
}

fn gather<T: Copy>(values: &[T], width: usize, rows: &[usize]) -> Vec<T> {
    if width == 1 {
        return rows.iter().map(|&row| values[row]).collect();
    }
    let mut gathered = Vec::with_capacity(rows.len() * width);
    rows.iter().for_each(|&row| gathered.extend_from_slice(&values[row * width..][..width]));
    gathered
}
