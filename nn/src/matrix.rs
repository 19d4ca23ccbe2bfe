use burn::backend::Flex;
use burn::backend::TensorMetadata;
use burn::backend::tensor::FloatTensor;
use burn::tensor::{Device, Tensor, TensorData};

use crate::matmul::View;

/// A row-major matrix in the processor's memory. It shares its storage with the tensor that it came from.
#[derive(Clone, Debug)]
pub struct Matrix {
    storage: FloatTensor<Flex>,
    rows: usize,
    columns: usize,
}

impl Matrix {
    pub fn new(values: Vec<f32>, rows: usize, columns: usize) -> Self {
        Self {
            storage: FloatTensor::<Flex>::from_data(TensorData::new(values, [rows, columns])),
            rows,
            columns,
        }
    }

    pub fn zeros(rows: usize, columns: usize) -> Self {
        Self::new(vec![0.0; rows * columns], rows, columns)
    }

    /// The values of a tensor on any device. Its last dimension becomes the columns.
    pub fn of<const D: usize>(tensor: Tensor<D>) -> Self {
        let tensor = tensor.without_autodiff();
        Self::from_primitive(match tensor.device() == Device::flex() {
            true => tensor.try_into_primitive::<Flex>().expect("the device is flex"),
            false => FloatTensor::<Flex>::from_data(tensor.into_data_as::<f32>()),
        })
    }

    pub fn into_tensor(self, device: &Device) -> Tensor<2> {
        let shape = [self.rows, self.columns];
        self.into_shape(shape, device)
    }

    pub(crate) fn into_shape<const D: usize>(self, shape: [usize; D], device: &Device) -> Tensor<D> {
        let reshaped =
            <Flex as burn::backend::ops::FloatTensorOps<Flex>>::float_reshape(self.storage, shape.into());
        let tensor = Tensor::from_primitive::<Flex>(reshaped).to_device(device);
        if device.is_autodiff() { tensor.autodiff() } else { tensor }
    }

    pub(crate) fn from_primitive(tensor: FloatTensor<Flex>) -> Self {
        let shape = tensor.shape();
        let (&columns, leading) = shape.split_last().expect("a tensor has a dimension");
        Self { storage: tensor.to_contiguous(), rows: leading.iter().product(), columns }
    }

    pub(crate) fn into_primitive(self) -> FloatTensor<Flex> {
        self.storage
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    pub fn columns(&self) -> usize {
        self.columns
    }

    pub fn values(&self) -> &[f32] {
        // An empty buffer need not be aligned for floats.
        if self.rows * self.columns == 0 { &[] } else { self.storage.storage() }
    }

    /// Copies the storage first if it is shared.
    pub fn values_mut(&mut self) -> &mut [f32] {
        if self.rows * self.columns == 0 { &mut [] } else { self.storage.storage_mut() }
    }

    pub fn row(&self, row: usize) -> &[f32] {
        &self.values()[row * self.columns..][..self.columns]
    }

    pub fn select(&self, rows: &[usize]) -> Self {
        let mut values = Vec::with_capacity(rows.len() * self.columns);
        rows.iter().for_each(|&row| values.extend_from_slice(self.row(row)));
        Self::new(values, rows.len(), self.columns)
    }

    /// The same rows, cut or padded with zeros to this many columns.
    pub(crate) fn with_columns(&self, columns: usize) -> Self {
        if columns == self.columns {
            return self.clone();
        }
        let (mut resized, kept) = (Self::zeros(self.rows, columns), columns.min(self.columns));
        for (to, from) in resized.values_mut().chunks_mut(columns).zip(self.values().chunks(self.columns)) {
            to[..kept].copy_from_slice(&from[..kept]);
        }
        resized
    }

    pub fn zeros_like(&self) -> Self {
        Self::zeros(self.rows, self.columns)
    }

    pub(crate) fn view(&self) -> View<'_> {
        View::new(self.values(), self.rows, self.columns, self.columns)
    }
}
