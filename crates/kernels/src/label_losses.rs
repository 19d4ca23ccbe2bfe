//! The loss of one element of a label, with its gradient and the sums behind its metrics. Vectors run along the frames.

use crate::Softmax;
use crate::math::{exp, ln};
use crate::simd::*;

pub struct Element<'a> {
    /// A row of frames for each of the element's outputs.
    pub outputs: &'a [f32],
    /// NaN is a missing label.
    pub labels: &'a [f32],
    /// What the loss is multiplied by in its gradient.
    pub weight: f32,
    /// Laid out like the outputs.
    pub gradient: &'a mut [f32],
}

/// Over the frames that have a label.
#[derive(Clone, Copy, Debug, Default)]
pub struct Sums {
    pub count: f32,
    pub loss: f32,
    /// The sum of the labels, and that of their squares. Continuous ones are measured from an origin.
    pub labels: f32,
    pub squares: f32,
    /// The frames that are classified correctly, and those of them whose flag is set.
    pub correct: f32,
    pub true_positives: f32,
}

/// The labels, with 0 for the missing ones, and 1 in each lane that has one.
#[inline(always)]
fn load_labels<S: Simd>(at: Lanes<S>, labels: &[f32]) -> [Vector<S>; 2] {
    let labels = at.load(labels);
    let zero = splat(at.simd, 0.0);
    let is_number = labels.simd_eq(labels);
    [is_number.select(labels, zero), at.clip(is_number.select(splat(at.simd, 1.0), zero))]
}

/// Unlike a product with `present`, this gives 0 for a missing label even where `value` is not finite.
#[inline(always)]
fn masked<S: Simd>(simd: S, present: Vector<S>, value: Vector<S>) -> Vector<S> {
    present.simd_gt(0.0).select(value, splat(simd, 0.0))
}

/// The sigmoid, and the softplus.
#[inline(always)]
fn logistic<S: Simd>(simd: S, logit: Vector<S>) -> [Vector<S>; 2] {
    let odds = exp(simd, -logit.abs());
    let larger = (odds + 1.0).recip();
    [logit.simd_gt(0.0).select(larger, odds * larger), splat(simd, 0.0).max(logit) + ln::<S>(odds + 1.0)]
}

vectorized! {
    /// The binary cross-entropy of a logit.
    pub fn binary<simd>(element: Element) -> Sums {
        let zero = splat(simd, 0.0);
        let [mut count, mut loss, mut positives, mut predicted, mut true_positives] = [zero; 5];
        for_lanes!(simd, element.labels.len(), |at| {
            let [label, present] = load_labels(at, element.labels);
            let logit = at.load(element.outputs);
            let [probability, softplus] = logistic(simd, logit);
            let is_predicted = logit.simd_gt(0.0).select(present, zero);
            at.store(element.gradient, masked(simd, present, (probability - label) * element.weight));
            count += present;
            loss += masked(simd, present, softplus - logit * label);
            positives += label;
            predicted += is_predicted;
            true_positives += is_predicted * label;
        });
        Sums {
            count: count.reduce_sum(),
            loss: loss.reduce_sum(),
            labels: positives.reduce_sum(),
            squares: positives.reduce_sum(),
            correct: (count - positives - predicted + true_positives * 2.0).reduce_sum(),
            true_positives: true_positives.reduce_sum(),
        }
    }
}

vectorized! {
    /// The cross-entropy of a softmax. Writes how many labels each class has to `counts`.
    pub fn multiclass<simd>(element: Element, counts: &mut [f32]) -> Sums {
        let frames = element.labels.len();
        let softmax = Softmax::of(element.outputs, frames);
        let zero = splat(simd, 0.0);
        let [mut count, mut loss, mut correct] = [zero; 3];
        for (class, own_count) in counts.iter_mut().enumerate() {
            let mut members = zero;
            for_lanes!(simd, frames, |at| {
                let [label, present] = load_labels(at, element.labels);
                let is_member = label.simd_eq(class as f32).select(present, zero);
                let own = at.after(class * frames);
                own.store(element.gradient, masked(simd, present, (own.load(softmax.probabilities()) - is_member) * element.weight));
                loss += masked(simd, is_member, at.load(softmax.log_normalizers()) - own.load(element.outputs));
                correct += at.load(softmax.modes()).simd_eq(label).select(is_member, zero);
                members += is_member;
            });
            *own_count = members.reduce_sum();
            count += members;
        }
        Sums { count: count.reduce_sum(), loss: loss.reduce_sum(), correct: correct.reduce_sum(), ..Sums::default() }
    }
}

/// How a continuous output stands for its label.
#[derive(Clone, Copy)]
pub enum Link {
    Sigmoid,
    /// The output predicts the label less `offset`, over `scale`.
    Standardized {
        offset: f32,
        scale: f32,
    },
}

impl Link {
    pub fn scale(self) -> f32 {
        if let Self::Standardized { scale, .. } = self { scale } else { 1.0 }
    }
}

vectorized! {
    /// The squared error. The labels' sums are measured from `origin` and in units of the scale, so that they neither
    /// overflow nor round their variance away.
    pub fn continuous<simd>(element: Element, link: Link, origin: f32) -> Sums {
        let [mut count, mut loss, mut labels, mut squares] = [splat(simd, 0.0); 4];
        let unit = link.scale().recip();
        for_lanes!(simd, element.labels.len(), |at| {
            let [label, present] = load_labels(at, element.labels);
            let output = at.load(element.outputs);
            let (error, slope) = match link {
                Link::Sigmoid => {
                    let [probability, _] = logistic(simd, output);
                    (probability - label, probability - probability * probability)
                }
                Link::Standardized { offset, scale } => (output - (label - offset) * scale.recip(), present),
            };
            let error = masked(simd, present, error);
            let distance = masked(simd, present, (label - origin) * unit);
            at.store(element.gradient, masked(simd, present, error * slope * (2.0 * element.weight)));
            count += present;
            loss += error * error;
            labels += distance;
            squares += distance * distance;
        });
        Sums {
            count: count.reduce_sum(),
            loss: loss.reduce_sum(),
            labels: labels.reduce_sum(),
            squares: squares.reduce_sum(),
            ..Sums::default()
        }
    }
}
