//! One or more independent choices, each from a softmax.

use auxrl_core::seeds::Stream;
use auxrl_nn::Softmax;
use rand::RngExt;

use super::{Distribution, Gains};

pub struct Choices<'a> {
    frames: usize,
    /// Each choice's logits.
    each: Vec<(&'a [f32], Softmax)>,
}

impl<'a> Choices<'a> {
    pub fn new(mut logits: &'a [f32], sizes: &[usize]) -> Self {
        let frames = logits.len() / sizes.iter().sum::<usize>();
        let each = sizes.iter().filter_map(|size| logits.split_off(..size * frames));
        Self { frames, each: each.map(|logits| (logits, Softmax::of(logits, frames))).collect() }
    }

    /// Gathers, frame after frame, what `choose` gives for each choice.
    fn actions(&self, mut choose: impl FnMut(&Softmax) -> Vec<f32>) -> Vec<f32> {
        let mut actions = vec![0.0; self.frames * self.each.len()];
        for (choice, (_, softmax)) in self.each.iter().enumerate() {
            let own = actions[choice..].iter_mut().step_by(self.each.len());
            own.zip(choose(softmax)).for_each(|(action, chosen)| *action = chosen);
        }
        actions
    }

    /// For each frame, the place among one choice's logits of the action taken.
    fn taken(&self, actions: &[f32], choice: usize) -> impl Iterator<Item = usize> {
        let own = actions[choice..].iter().step_by(self.each.len()).enumerate();
        own.map(|(frame, &action)| action as u32 as usize * self.frames + frame)
    }
}

impl Distribution for Choices<'_> {
    /// Takes the action in whose share of the unit interval a draw falls.
    fn sample(&self, streams: &mut [Stream]) -> Vec<f32> {
        self.actions(|softmax| {
            let mut draws: Vec<f32> = streams.iter_mut().map(RngExt::random).collect();
            let (mut actions, all) = (vec![0.0; self.frames], softmax.probabilities());
            for probabilities in all[..all.len() - self.frames].chunks(self.frames) {
                for ((action, draw), probability) in actions.iter_mut().zip(&mut draws).zip(probabilities) {
                    *draw -= probability;
                    *action += f32::from(*draw >= 0.0);
                }
            }
            actions
        })
    }

    fn likeliest(&self) -> Vec<f32> {
        self.actions(|softmax| softmax.likeliest().into())
    }

    fn log_probabilities(&self, actions: &[f32]) -> Vec<f32> {
        let mut sums = vec![0.0; self.frames];
        for (choice, (logits, softmax)) in self.each.iter().enumerate() {
            for ((sum, taken), normalizer) in
                sums.iter_mut().zip(self.taken(actions, choice)).zip(softmax.log_normalizers())
            {
                *sum += logits[taken] - normalizer;
            }
        }
        sums
    }

    fn entropies(&self) -> Vec<f32> {
        let mut sums = vec![0.0; self.frames];
        for (_, softmax) in &self.each {
            sums.iter_mut().zip(softmax.entropies()).for_each(|(sum, entropy)| *sum += entropy);
        }
        sums
    }

    fn gradient(&self, actions: &[f32], gains: Gains, mut of_outputs: &mut [f32]) -> Vec<f32> {
        let (share, rows) = (gains.share, self.frames);
        for (choice, (logits, softmax)) in self.each.iter().enumerate() {
            let of_logits = of_outputs.split_off_mut(..logits.len()).expect("there is room for each logit");
            // For each frame, the part of a logit's gradient, over its probability, that all actions share.
            let mut common = vec![0.0; rows];
            for (row, taken) in self.taken(actions, choice).enumerate() {
                let pull = gains.taken[row];
                common[row] =
                    pull + gains.entropy * (softmax.entropies()[row] - softmax.log_normalizers()[row]);
                of_logits[taken] = -share * pull;
                if let Some(&Some(advice)) = gains.advice.1.get(row) {
                    common[row] += gains.advice.0;
                    of_logits[advice as usize * rows + row] -= share * gains.advice.0;
                }
            }
            for (of_logits, (logits, chances)) in
                of_logits.chunks_mut(rows).zip(logits.chunks(rows).zip(softmax.probabilities().chunks(rows)))
            {
                for ((of_logit, common), (logit, chance)) in
                    of_logits.iter_mut().zip(&common).zip(logits.iter().zip(chances))
                {
                    *of_logit += share * chance * (common + gains.entropy * logit);
                }
            }
            for row in (0..rows).filter(|&row| gains.is_idle[row]) {
                of_logits[row..].iter_mut().step_by(rows).for_each(|of_logit| *of_logit = 0.0);
            }
        }
        Vec::new()
    }
}
