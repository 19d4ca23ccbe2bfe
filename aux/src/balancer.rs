//! The rule behind automatic weights, which `docs/heads.md` explains.
//!
//! A head's own layer always learns at full strength. Only its gradient into the features is scaled, by what the features have
//! to gain: nothing from a label that is noise, and little from one that the head learns quickly anyway.

use std::collections::BTreeMap;

use auxrl_core::Metrics;
use serde::{Deserialize, Serialize};

use crate::metrics::HeadMetrics;
use crate::{HeadSpec, HeadSpecs};

/// The labelled frames over which the evidence of a head's skill fades to 1/e.
const SKILL_HORIZON: f64 = 8192.0;
/// The same for its recent skill, which shows sooner that a label is easy.
const RECENT_HORIZON: f64 = 1024.0;
/// What the latest step counts for in the running mean of a pull.
const NEWNESS: f64 = 0.1;
/// The same where the latest pull is the greater. A head starts from zero weights, so at first its pull grows fast.
const RISING_NEWNESS: f64 = 0.5;
/// A small pull. It stands for the main loss's where that is never observed, and barely moves a network under this epsilon of Adam's.
const SMALL_PULL: f64 = 0.03;
const ITS_EPSILON: f32 = 1e-4;
/// The skill from which a label is taken to be more than noise.
const TRUSTED_SKILL: f64 = 0.003;
/// The optimiser steps over which a head's rate of learning is extrapolated.
const LOOKAHEAD: f64 = 128.0;
/// The limits for a head that has everything to learn: on its pull over the main loss's, and on its gradient scale.
const MOST_SHARE: f64 = 12.0;
const MOST_SCALE: f64 = 0.4;
/// The limit on the gradient scale that lifts a faint gradient, as of a rare flag or a large array, to the main loss's pull.
const MOST_LIFT: f64 = 30.0;
/// The fraction of that pull for a head without skill, whose label may need features that the network has yet to form.
const EXPLORING_SHARE: f64 = 0.2;

/// A *pull* is the size of a loss's gradient on the features, as [`crate::pull`] measures it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Balancer {
    main_pull: Option<f64>,
    /// The main loss's pull counts as at least this.
    floor: f64,
    /// By each head's key.
    heads: BTreeMap<String, Record>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Record {
    /// Fading sums over frames that the head had not yet been trained on.
    fresh: Option<HeadMetrics>,
    recent: Option<HeadMetrics>,
    /// What those sums give.
    skill: Option<f64>,
    recent_skill: Option<f64>,
    /// At coefficient 1 and scale 1.
    pull: f64,
    /// The optimiser steps that it has been trained for.
    steps: u64,
}

impl Balancer {
    /// Where there is no reward yet, a head matters most, and a share of the main loss's pull would be lost in Adam's `epsilon`.
    pub fn allow_for_epsilon(&mut self, epsilon: f32) {
        self.floor = SMALL_PULL * f64::from(epsilon / ITS_EPSILON);
    }

    /// Takes in one step's pull of the main loss.
    pub fn observe_main_pull(&mut self, pull: f32) {
        let known = self.main_pull.get_or_insert(pull.into());
        *known += NEWNESS * (f64::from(pull) - *known);
    }

    /// Takes in one step's pull of the head with this [key](HeadSpecs::keys), at coefficient 1.
    pub fn observe_pull(&mut self, key: &str, pull: f32) {
        let record = self.record(key);
        let newness = if f64::from(pull) > record.pull { RISING_NEWNESS } else { NEWNESS };
        record.steps += 1;
        record.pull += newness * (f64::from(pull) - record.pull);
    }

    /// Takes in each head's sums over frames that it had not yet been trained on.
    pub fn observe_skill(&mut self, specs: &HeadSpecs, fresh: &[HeadMetrics]) {
        for (key, new) in specs.keys().iter().zip(fresh).filter(|(_, new)| new.labels > 0.0) {
            let record = self.record(key);
            record.skill = add_fading(&mut record.fresh, new, SKILL_HORIZON);
            record.recent_skill = add_fading(&mut record.recent, new, RECENT_HORIZON);
        }
    }

    fn record(&mut self, key: &str) -> &mut Record {
        self.heads.entry(key.into()).or_default()
    }

    /// For each head, what its loss is multiplied by at this `progress`, from 0 to 1.
    pub fn coefficients(&self, specs: &HeadSpecs, progress: f32) -> Vec<f32> {
        specs.all().iter().map(|head| head.weight.at(progress)).collect()
    }

    /// For each head, what its gradient is multiplied by on the way into the features.
    pub fn gradient_scales(&self, specs: &HeadSpecs) -> Vec<f32> {
        let main = self.main_pull.unwrap_or(SMALL_PULL);
        let record = |(head, key): (&HeadSpec, &String)| self.heads.get(key).filter(|_| head.is_balanced());
        let records: Vec<Option<&Record>> = specs.all().iter().zip(specs.keys()).map(record).collect();
        let pulls = records.iter().flatten().map(|record| record.scale_alone(main, self.floor) * record.pull);
        // Together the heads pull no harder than one could. Their gradients are taken to be orthogonal.
        let together = pulls.clone().map(|pull| pull * pull).sum::<f64>().sqrt();
        let crowding =
            (together / pulls.fold(main.max(self.floor).max(f64::MIN_POSITIVE), f64::max)).max(1.0);
        let scale = |(head, record): (&HeadSpec, Option<&Record>)| match record {
            Some(record) => (record.scale_alone(main, self.floor) / crowding) as f32,
            None => f32::from(!head.detached && !head.weight.auto),
        };
        specs.all().iter().zip(records).map(scale).collect()
    }

    /// Each head's skill and, where it varies, the coefficient of its loss as the network feels it.
    pub fn metrics(&self, specs: &HeadSpecs, coefficients: &[f32]) -> Metrics {
        let mut metrics = Metrics::new();
        let scales = self.gradient_scales(specs);
        for (place, (head, key)) in specs.all().iter().zip(specs.keys()).enumerate() {
            if head.weight.varies() && !head.detached {
                metrics
                    .insert(format!("aux/{key}/coefficient"), f64::from(coefficients[place] * scales[place]));
            }
            let skill = self.heads.get(key).and_then(|record| record.skill);
            metrics.extend(skill.map(|skill| (format!("aux/{key}/skill"), skill)));
        }
        metrics
    }
}

impl Record {
    /// Its gradient scale, beside a main loss with this pull and no other head.
    fn scale_alone(&self, main: f64, floor: f64) -> f64 {
        let Some(skill) = self.skill.filter(|_| self.pull > 0.0) else { return 0.0 };
        let trust = (skill / TRUSTED_SKILL).clamp(0.0, 1.0);
        let unlearnt = 1.0 - self.recent_skill.map_or(skill, |recent| recent.max(skill)).clamp(0.0, 1.0);
        let age = self.steps as f64 / LOOKAHEAD;
        let unlearnt_ahead = unlearnt.powf(1.0 + age.recip());
        let earned = MOST_SHARE * trust * unlearnt_ahead * main.max(floor);
        // An untrained network is the easiest to harm, so this part sets in slowly.
        let assured = age.min(1.0).powi(2) * trust.max(EXPLORING_SHARE) * unlearnt_ahead * main;
        (earned / self.pull).min(MOST_SCALE).max((assured / self.pull).min(MOST_LIFT))
    }
}

/// Gives the skill over the `known` sums, once they have faded by the `new` ones' frames and taken those in.
fn add_fading(known: &mut Option<HeadMetrics>, new: &HeadMetrics, horizon: f64) -> Option<f64> {
    match known {
        Some(known) => {
            known.fade((-new.frames() / horizon).exp());
            known.merge(new);
        }
        None => *known = Some(new.clone()),
    }
    known.as_ref()?.skill()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// For a head with this skill and pull after this many steps, beside a main loss that pulls at 0.1.
    fn scale(skill: Option<f64>, pull: f64, steps: u64) -> f64 {
        Record { skill, pull, steps, ..Record::default() }.scale_alone(0.1, 0.0)
    }

    #[test]
    fn only_a_label_that_is_learnt_slowly_pulls_on_a_young_network() {
        assert_eq!(scale(None, 1.0, 16), 0.0);
        assert_eq!(scale(Some(0.05), 1.0, 16), MOST_SCALE);
        assert!((scale(Some(-0.01), 1.0, 16) - 0.2 * 0.1 / 64.0).abs() < 1e-12);
        assert!((scale(Some(0.5), 1.0, 16) - 1.2 / 512.0).abs() < 1e-12);
    }

    #[test]
    fn a_faint_gradient_is_lifted_to_a_share_of_the_main_one() {
        assert!((scale(Some(0.5), 0.005, 128) * 0.005 - 0.25 * 0.1).abs() < 1e-12);
    }

    #[test]
    fn four_like_heads_each_get_half_the_scale_of_one() {
        let specs: HeadSpecs =
            "a:binary,b:binary,c:binary,d:binary,e:binary=3,f:binary@detached".parse().unwrap();
        let record = Record { skill: Some(0.05), pull: 1.0, steps: 16, ..Record::default() };
        let heads = specs.keys().iter().map(|key| (key.clone(), record.clone())).collect();
        assert_eq!(
            Balancer { main_pull: Some(0.1), floor: 0.0, heads }.gradient_scales(&specs),
            [0.2, 0.2, 0.2, 0.2, 1.0, 0.0]
        );
    }
}
