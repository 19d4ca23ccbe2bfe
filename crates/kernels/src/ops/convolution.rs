//! The convolution that reads an image. Its patches are many times the image's size, so they are cut a few at a time,
//! where they stay in cache, and cut again for the gradient.

use burn::tensor::{Tensor, activation};

use super::affine::mask_inactive;
use super::patches::{Patches, copy_stretches};
use crate::buffer::Buffer;
use crate::fused::{Fused, Output};
use crate::matmul::{Packed, Start, View};
use crate::simd::MAX_LANES;
use crate::standardize::Standard;
use crate::{Matrix, Precision};

/// About how many numbers of patches are cut at a time, where images are small.
const GROUP: usize = 1 << 15;

/// Takes the weights and the bias, and gives a rectified row for each patch.
pub struct FirstLayer<T> {
    pub pixels: Vec<T>,
    /// For one line of an image.
    pub standard: Standard,
    pub patches: Patches,
    pub precision: Precision,
}

impl<T: Copy + Into<f32>> FirstLayer<T> {
    fn rows(&self) -> usize {
        let [down, across, _] = self.patches.output();
        self.pixels.len() / self.patches.sizes()[0] * down * across
    }

    /// The numbers from one patch to the next. An odd count of cache lines spreads a column over the whole cache.
    fn pitch(&self) -> usize {
        (self.patches.output()[2].div_ceil(MAX_LANES) | 1) * MAX_LANES
    }

    /// Calls `visit` with the rows of each group of patches, and with their numbers.
    fn each_group(&self, mut visit: impl FnMut(std::ops::Range<usize>, &[f32])) {
        let [down, across, _] = self.patches.output();
        let [_, width, channels] = self.patches.shape;
        let size = self.patches.sizes()[0];
        let each = down * across;
        let stretches = self.patches.stretches(self.pitch());
        let images = GROUP.div_ceil(each * self.pitch());
        let mut image = Buffer::stale(size);
        let mut cut = Buffer::zeros(images * each * self.pitch());
        for (index, group) in self.pixels.chunks(images * size).enumerate() {
            for (pixels, cut) in group.chunks(size).zip(cut.chunks_mut(each * self.pitch())) {
                let lines = pixels.chunks(width * channels).zip(image.chunks_mut(width * channels));
                lines.for_each(|(line, out)| self.standard.apply(line, out));
                copy_stretches(&stretches, &image, cut);
            }
            let first = index * images * each;
            let count = group.len() / size * each;
            visit(first..first + count, &cut[..count * self.pitch()]);
        }
    }

    fn view<'a>(&self, cut: &'a [f32]) -> View<'a> {
        View::new(cut, cut.len() / self.pitch(), self.patches.output()[2], self.pitch())
    }
}

impl<T: Copy + Into<f32> + Send + 'static> Fused<2> for FirstLayer<T> {
    fn plain(&self, [weight, bias]: [Tensor<2>; 2]) -> Output<Tensor<2>> {
        let mut image = vec![0.0; self.pixels.len()];
        let channels = self.patches.shape[2];
        let line = self.patches.shape[1] * channels;
        self.pixels
            .chunks(line)
            .zip(image.chunks_mut(line))
            .for_each(|(line, out)| self.standard.apply(line, out));
        let image = Matrix::new(image, self.pixels.len() / channels, channels).into_tensor(&weight.device());
        activation::relu(self.patches.plain([image]).value.matmul(weight) + bias).into()
    }

    fn forward(&mut self, [weight, bias]: &[Matrix; 2]) -> Output<Matrix> {
        let width = weight.columns();
        let weight = Packed::weights(weight, false, self.precision);
        let mut output = Matrix::stale(self.rows(), width);
        let values = output.values_mut();
        self.each_group(|rows, cut| {
            let out = &mut values[rows.start * width..rows.end * width];
            weight.write_product(self.view(cut), Start::Bias(bias.values()), true, out);
        });
        output.into()
    }

    fn backward(&self, inputs: &[Matrix; 2], output: &Matrix, mut gradient: Matrix) -> [Option<Matrix>; 2] {
        mask_inactive(gradient.values_mut(), output.values());
        let [mut of_weight, mut of_bias] = inputs.each_ref().map(Matrix::zeros_like);
        let width = output.columns();
        self.each_group(|rows, cut| {
            let own = View::new(&gradient.values()[rows.start * width..], rows.len(), width, width);
            let (own, sum) = Packed::with_sum(own, self.precision);
            own.write_product(
                self.view(cut).transposed(),
                Start::Output { stride: width },
                false,
                of_weight.values_mut(),
            );
            of_bias.add(&sum);
        });
        [of_weight, of_bias].map(Some)
    }
}

#[test]
fn the_layer_matches_its_definition() {
    let patches = Patches { shape: [9, 7, 2], kernel: [4, 3], stride: [2, 3] };
    let layer = || FirstLayer {
        pixels: (0..70 * 126_u32).map(|index| (index * index % 251) as u8).collect(),
        standard: Standard { offsets: vec![0.0; 14], factors: vec![1.0 / 255.0; 14] },
        patches,
        precision: Precision::F32,
    };
    crate::fused::testing::assert_matches_plain(layer, [[24, 5], [1, 5]], 2);
}
