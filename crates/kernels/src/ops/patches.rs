//! Cuts images into patches, which makes a convolution a linear layer.

use burn::tensor::Tensor;

use crate::Matrix;
use crate::fused::{Fused, Output, indices};
use crate::simd::*;

/// Takes a row for each pixel of each image, and gives one for each patch. Patches that overhang the far edges get
/// zeros there, so that no pixel goes unseen.
#[derive(Clone, Copy, Debug)]
pub struct Patches {
    /// The image's rows, columns and channels.
    pub shape: [usize; 3],
    pub kernel: [usize; 2],
    pub stride: [usize; 2],
}

impl Patches {
    /// Each image as one patch.
    pub fn whole(shape: [usize; 3]) -> Self {
        Self { shape, kernel: [shape[0], shape[1]], stride: [1; 2] }
    }

    /// The patches down and across, and the numbers in each.
    pub fn output(&self) -> [usize; 3] {
        let along = |axis: usize| (self.shape[axis] - self.kernel[axis]).div_ceil(self.stride[axis]) + 1;
        [along(0), along(1), self.kernel[0] * self.kernel[1] * self.shape[2]]
    }

    /// The stretches of one image that are copied: where from, where to, and how long. Patches start `pitch`
    /// apart.
    pub fn stretches(&self, pitch: usize) -> Vec<[usize; 3]> {
        let [height, width, channels] = self.shape;
        let [down, across, _] = self.output();
        let lines = (0..down * across).flat_map(|patch| {
            let top = patch / across * self.stride[0];
            let left = patch % across * self.stride[1];
            (0..self.kernel[0].min(height - top)).map(move |line| {
                let to = patch * pitch + line * self.kernel[1] * channels;
                [((top + line) * width + left) * channels, to, self.kernel[1].min(width - left) * channels]
            })
        });
        lines.collect()
    }

    /// The numbers of one image, before and after.
    pub fn sizes(&self) -> [usize; 2] {
        [self.shape, self.output()].map(|shape| shape.iter().product())
    }
}

vectorized! {
    pub fn copy_stretches<simd>(stretches: &[[usize; 3]], image: &[f32], patches: &mut [f32]) {
        for &[from, to, length] in stretches {
            let from = &image[from..][..length];
            let to = &mut patches[to..][..length];
            for_lanes!(simd, length, |at| { at.store(to, at.load(from)) });
        }
    }
}

vectorized! {
    fn add_stretches<simd>(stretches: &[[usize; 3]], patches: &[f32], image: &mut [f32]) {
        for &[to, from, length] in stretches {
            let from = &patches[from..][..length];
            let to = &mut image[to..][..length];
            for_lanes!(simd, length, |at| { at.add_to(to, at.load(from)) });
        }
    }
}

impl Fused<1> for Patches {
    fn plain(&self, [pixels]: [Tensor<2>; 1]) -> Output<Tensor<2>> {
        let [before, after] = self.sizes();
        let device = pixels.device();
        let images = pixels.dims()[0] * self.shape[2] / before;
        let size = self.output()[2];
        let mut sources = vec![before; after];
        for [from, to, length] in self.stretches(size) {
            (0..length).for_each(|offset| sources[to + offset] = from + offset);
        }
        let padded =
            Tensor::cat(vec![pixels.reshape([images, before]), Tensor::zeros([images, 1], &device)], 1);
        let patches = padded.select(1, indices(sources.into_iter().map(|source| source as u32), &device));
        patches.reshape([images * after / size, size]).into()
    }

    fn forward(&mut self, [pixels]: &[Matrix; 1]) -> Output<Matrix> {
        let [before, after] = self.sizes();
        let size = self.output()[2];
        let mut patches = Matrix::stale(pixels.values().len() / before * after / size, size);
        let stretches = self.stretches(size);
        let overhangs = stretches.iter().map(|stretch| stretch[2]).sum::<usize>() < after;
        for (image, out) in pixels.values().chunks(before).zip(patches.values_mut().chunks_mut(after)) {
            if overhangs {
                out.fill(0.0);
            }
            copy_stretches(&stretches, image, out);
        }
        patches.into()
    }

    fn backward(&self, [pixels]: &[Matrix; 1], _: &Matrix, gradient: Matrix) -> [Option<Matrix>; 1] {
        let mut of_pixels = pixels.stale_like();
        let [before, after] = self.sizes();
        let stretches = self.stretches(self.output()[2]);
        for (of_image, gradient) in
            of_pixels.values_mut().chunks_mut(before).zip(gradient.values().chunks(after))
        {
            of_image.fill(0.0);
            add_stretches(&stretches, gradient, of_image);
        }
        [Some(of_pixels)]
    }
}

#[test]
fn patches_cover_the_image_and_overhang_with_zeros() {
    let mut patches = Patches { shape: [3, 3, 1], kernel: [2, 2], stride: [2, 1] };
    let cut = patches.forward(&[Matrix::new((1..10_u8).map(f32::from).collect(), 9, 1)]).value;
    assert_eq!(cut.values(), [1_u8, 2, 4, 5, 2, 3, 5, 6, 7, 8, 0, 0, 8, 9, 0, 0].map(f32::from));
    for patches in [Patches { shape: [5, 6, 2], kernel: [4, 3], stride: [2, 2] }, Patches::whole([5, 6, 2])] {
        crate::fused::testing::assert_matches_plain(|| patches, [[90, 2]], 1);
    }
}
