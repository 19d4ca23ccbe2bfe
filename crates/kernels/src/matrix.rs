use std::ops::Range;
use std::sync::Arc;

use burn::backend::Flex;
use burn::tensor::{Bytes, DType, Device, Tensor};
use burn_flex::{FlexTensor, Layout};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::buffer::Buffer;
use crate::matmul::View;
use crate::simd::*;

/// A row-major matrix in the CPU's memory. It shares its storage with the tensor that it came from.
#[derive(Clone, Debug)]
pub struct Matrix {
    storage: Arc<Bytes>,
    rows: usize,
    columns: usize,
}

/// Whether kernels run on this device.
pub fn is_default(device: &Device) -> bool {
    device.clone().without_autodiff() == Device::flex()
}

impl Matrix {
    pub fn new(values: Vec<f32>, rows: usize, columns: usize) -> Self {
        assert_eq!(values.len(), rows * columns, "the values do not fill the matrix");
        Self { storage: Arc::new(Bytes::from_elems(values)), rows, columns }
    }

    pub fn zeros(rows: usize, columns: usize) -> Self {
        Self::in_buffer(Buffer::zeros(rows * columns), rows, columns)
    }

    /// Holds left-over numbers, for a kernel that writes all of it.
    pub fn stale(rows: usize, columns: usize) -> Self {
        Self::in_buffer(Buffer::stale(rows * columns), rows, columns)
    }

    fn in_buffer(buffer: Buffer, rows: usize, columns: usize) -> Self {
        Self { storage: Arc::new(buffer.into_bytes()), rows, columns }
    }

    /// The values of a tensor on any device. Its last dimension becomes the columns.
    pub fn of<const D: usize>(tensor: Tensor<D>) -> Self {
        Self::from_primitive(&match is_default(&tensor.device()) {
            true => tensor.without_autodiff().try_into_primitive::<Flex>().expect("the device is flex"),
            false => FlexTensor::from_data(tensor.into_data_as::<f32>()),
        })
    }

    pub fn into_tensor(self, device: &Device) -> Tensor<2> {
        let shape = [self.rows, self.columns];
        self.into_shape(shape, device)
    }

    pub fn into_shape<const D: usize>(self, shape: [usize; D], device: &Device) -> Tensor<D> {
        let tensor = Tensor::from_primitive::<Flex>(self.into_primitive(shape));
        match (is_default(device), device.is_autodiff()) {
            (true, false) => tensor,
            (true, true) => crate::tape::constant(tensor),
            (false, false) => tensor.to_device(device),
            (false, true) => tensor.to_device(device).autodiff(),
        }
    }

    pub(crate) fn from_primitive(tensor: &FlexTensor) -> Self {
        assert_eq!(tensor.dtype(), DType::F32, "tensors must hold 32-bit floats");
        let (&columns, leading) = tensor.layout().shape().split_last().expect("a tensor has a dimension");
        let rows = leading.iter().product();
        let is_whole = tensor.is_contiguous() && tensor.bytes().len() == rows * columns * size_of::<f32>();
        Self {
            storage: if is_whole { tensor.data_arc() } else { tensor.to_contiguous().data_arc() },
            rows,
            columns,
        }
    }

    pub(crate) fn into_primitive<const D: usize>(self, shape: [usize; D]) -> FlexTensor {
        FlexTensor::from_arc(self.storage, Layout::contiguous(shape.into()), DType::F32)
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    pub fn columns(&self) -> usize {
        self.columns
    }

    pub fn values(&self) -> &[f32] {
        // An empty buffer need not be aligned for floats.
        if self.rows * self.columns == 0 { &[] } else { bytemuck::cast_slice(&self.storage) }
    }

    /// Copies the storage first if it is shared.
    pub fn values_mut(&mut self) -> &mut [f32] {
        let bytes: &mut [u8] = &mut *Arc::make_mut(&mut self.storage);
        if bytes.is_empty() { &mut [] } else { bytemuck::cast_slice_mut(bytes) }
    }

    pub fn row(&self, row: usize) -> &[f32] {
        &self.values()[row * self.columns..][..self.columns]
    }

    /// The values, cut into rows of a length that the compiler can see.
    pub(crate) fn rows_of<const N: usize>(&self) -> &[[f32; N]] {
        self.values().as_chunks().0
    }

    pub(crate) fn rows_of_mut<const N: usize>(&mut self) -> &mut [[f32; N]] {
        self.values_mut().as_chunks_mut().0
    }

    pub fn select(&self, rows: &[usize]) -> Self {
        let mut selected = Self::stale(rows.len(), self.columns);
        let values = self.values();
        let width = self.columns;
        for (to, &row) in selected.values_mut().chunks_mut(width.max(1)).zip(rows) {
            to.copy_from_slice(&values[row * width..][..width]);
        }
        selected
    }

    /// The same values, in rows of this length.
    pub fn reshaped(self, columns: usize) -> Self {
        Self { rows: self.rows * self.columns / columns, columns, storage: self.storage }
    }

    pub fn transposed(&self) -> Self {
        let mut transposed = Self::stale(self.columns, self.rows);
        transpose_into(self.values(), self.rows, self.columns, transposed.values_mut());
        transposed
    }

    pub fn add(&mut self, other: &Self) {
        combine(self.values_mut(), 1.0, other.values(), 1.0);
    }

    pub(crate) fn scaled(mut self, factor: f32) -> Self {
        self.values_mut().iter_mut().for_each(|value| *value *= factor);
        self
    }

    /// `factor` times this, plus `other_factor` times `other`.
    pub fn combined(mut self, factor: f32, other: &Self, other_factor: f32) -> Self {
        combine(self.values_mut(), factor, other.values(), other_factor);
        self
    }

    /// New weights, this share of the way to `goal`, or beyond it.
    pub fn towards(&self, goal: &Self, share: f32) -> Self {
        let mut moved = self.stale_to_share();
        interpolate(moved.values_mut(), self.values(), goal.values(), share);
        moved
    }

    pub fn dot(&self, other: &Self) -> f32 {
        fearless_simd::dispatch!(level(), simd => crate::math::dot(simd, self.values(), other.values()))
    }

    pub fn side_by_side(parts: &[Self]) -> Self {
        let width = parts.iter().map(Self::columns).sum();
        let mut first = 0;
        let mut joined = Self::stale(parts[0].rows, width);
        for part in parts {
            copy_columns(&mut joined.values_mut()[first..], width, part.values(), part.columns, part.columns);
            first += part.columns;
        }
        joined
    }

    pub fn split_columns(&self, widths: impl Iterator<Item = usize>) -> Vec<Self> {
        let parts = widths.scan(0, |first, width| {
            *first += width;
            Some(self.narrow(*first - width..*first))
        });
        parts.collect()
    }

    pub(crate) fn narrow(&self, columns: Range<usize>) -> Self {
        let mut part = Self::stale(self.rows, columns.len());
        copy_columns(
            part.values_mut(),
            columns.len(),
            &self.values()[columns.start..],
            self.columns,
            columns.len(),
        );
        part
    }

    /// The inverse of [`Matrix::narrow`], with zeros in the other columns.
    pub(crate) fn widen(&self, first: usize, columns: usize) -> Self {
        let mut whole = Self::zeros(self.rows, columns);
        copy_columns(&mut whole.values_mut()[first..], columns, self.values(), self.columns, self.columns);
        whole
    }

    /// The same rows, cut or padded with zeros to this many columns.
    pub(crate) fn with_columns(&self, columns: usize) -> Self {
        if columns == self.columns {
            return self.clone();
        }
        let mut resized = Self::stale(self.rows, columns);
        let kept = columns.min(self.columns);
        for (to, from) in resized.values_mut().chunks_mut(columns).zip(self.values().chunks(self.columns)) {
            to[..kept].copy_from_slice(&from[..kept]);
            to[kept..].fill(0.0);
        }
        resized
    }

    pub fn zeros_like(&self) -> Self {
        Self::zeros(self.rows, self.columns)
    }

    /// Room for this parameter's gradient or its next values, which other threads will read.
    pub(crate) fn stale_to_share(&self) -> Self {
        Self::in_buffer(Buffer::stale_to_share(self.rows * self.columns), self.rows, self.columns)
    }

    pub fn stale_like(&self) -> Self {
        Self::stale(self.rows, self.columns)
    }

    pub(crate) fn storage(&self) -> &Arc<Bytes> {
        &self.storage
    }

    pub(crate) fn view(&self) -> View<'_> {
        View::new(self.values(), self.rows, self.columns, self.columns)
    }
}

/// As its shape and its bytes, which is many times quicker than number by number.
impl Serialize for Matrix {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        (self.rows, self.columns, serde_bytes::Bytes::new(bytemuck::cast_slice(self.values())))
            .serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Matrix {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (rows, columns, bytes): (usize, usize, &serde_bytes::Bytes) =
            Deserialize::deserialize(deserializer)?;
        if Some(bytes.len())
            != rows.checked_mul(columns).and_then(|count| count.checked_mul(size_of::<f32>()))
        {
            return Err(serde::de::Error::custom("the values do not fill the matrix"));
        }
        let mut matrix = Self::stale(rows, columns);
        bytemuck::cast_slice_mut(matrix.values_mut()).copy_from_slice(bytes);
        Ok(matrix)
    }
}

vectorized! {
    fn combine<simd>(total: &mut [f32], factor: f32, other: &[f32], other_factor: f32) {
        for_lanes!(simd, total.len(), |at| { at.store(total, at.load(total) * factor + at.load(other) * other_factor) });
    }
}

vectorized! {
    fn interpolate<simd>(into: &mut [f32], from: &[f32], to: &[f32], share: f32) {
        for_lanes!(simd, into.len(), |at| { at.store(into, at.load(from) * (1.0 - share) + at.load(to) * share) });
    }
}

/// Copies the first `count` columns of rows that start so far apart.
fn copy_columns(to: &mut [f32], to_stride: usize, from: &[f32], from_stride: usize, count: usize) {
    let rows = to.chunks_mut(to_stride).zip(from.chunks(from_stride));
    match count {
        1 => rows.for_each(|(to, from)| to[0] = from[0]),
        _ => rows.for_each(|(to, from)| to[..count].copy_from_slice(&from[..count])),
    }
}

vectorized! {
    fn transpose_into<simd>(values: &[f32], rows: usize, columns: usize, out: &mut [f32]) {
        for_lanes!(simd, rows, |down| {
            for left in (0..columns).step_by(lanes(simd)) {
                let mut square = [splat(simd, 0.0); MAX_LANES];
                // What this reads past the end of a row is never written out.
                for (row, vector) in square[..down.count].iter_mut().enumerate() {
                    *vector = load(simd, &values[(down.start + row) * columns + left..]);
                }
                transpose::<S>(&mut square);
                for (out, &vector) in out[left * rows..].chunks_exact_mut(rows).zip(&square[..lanes(simd)]) {
                    down.store(out, vector);
                }
            }
        });
    }
}

#[test]
fn transposing_swaps_rows_and_columns() {
    testing::on_every_level(|| {
        for (rows, columns) in [(0, 3), (1, 1), (5, 40), (35, 16), (33, 7)] {
            let matrix = Matrix::new((0..rows * columns).map(|index| index as f32).collect(), rows, columns);
            let want = (0..rows * columns).map(|index| (index % rows * columns + index / rows) as f32);
            assert_eq!(matrix.transposed().values(), want.collect::<Vec<_>>());
        }
    });
}
