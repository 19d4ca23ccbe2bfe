//! Statistics over seeds. Samples are stratified: a list of values for each level, and every level counts equally.

use auxrl_core::seeds;
use rand::RngExt;
use rand::seq::SliceRandom;
use serde::Serialize;

pub type Strata = Vec<Vec<f64>>;

/// The most arrangements that a permutation test goes through. Past that, it draws [`DRAWS`] of them.
const MAX_EXACT: f64 = 200_000.0;
const DRAWS: usize = 20_000;
pub const SIGNIFICANCE: f64 = 0.05;
/// The seeds that each level needs for a verdict.
pub const MIN_SEEDS: usize = 5;

/// A figure with its 95% interval.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Estimate {
    pub value: f64,
    pub low: f64,
    pub high: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Helps,
    Hurts,
    Unclear,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Test {
    pub p: f64,
    /// After Holm's correction, over the arms that have enough seeds.
    pub adjusted_p: Option<f64>,
    #[serde(skip)]
    pub verdict: Option<Verdict>,
}

pub fn mean(sample: &Strata) -> f64 {
    sample.iter().map(|values| values.iter().sum::<f64>() / values.len() as f64).sum::<f64>()
        / sample.len() as f64
}

/// The values in order, each weighted so that the levels count equally and the mean weight is 1.
fn weighted(sample: &Strata) -> Vec<(f64, f64)> {
    let count: usize = sample.iter().map(Vec::len).sum();
    let mut all = Vec::with_capacity(count);
    for values in sample {
        let weight = count as f64 / (sample.len() * values.len()) as f64;
        all.extend(values.iter().map(|&value| (value, weight)));
    }
    all.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
    all
}

/// The mean without the lowest and the highest quarter, each rounded down to whole runs.
pub fn interquartile_mean(sample: &Strata) -> f64 {
    let all = weighted(sample);
    let low = (all.len() / 4) as f64;
    let high = (all.len() - all.len() / 4) as f64;
    let mut start = 0.0_f64;
    let mut sum = 0.0;
    for (value, weight) in all {
        sum += value * ((start + weight).min(high) - start.max(low)).max(0.0);
        start += weight;
    }
    sum / (high - low)
}

/// The least value that half of the runs are at or below. With censored runs as infinity, this is the
/// Kaplan-Meier median.
pub fn median(sample: &Strata) -> f64 {
    let all = weighted(sample);
    let half = all.len() as f64 / 2.0 - 1e-9;
    let mut below = 0.0;
    let middle = all.into_iter().find(|(_, weight)| {
        below += weight;
        below >= half
    });
    middle.map_or(f64::NAN, |(value, _)| value)
}

/// The chance that a run of `arm` beats a run of `baseline` on the same level, with ties as a half.
pub fn probability_of_improvement(arm: &Strata, baseline: &Strata) -> f64 {
    let on_level = |(arm, baseline): (&Vec<f64>, &Vec<f64>)| {
        let mut sorted = baseline.clone();
        sorted.sort_unstable_by(f64::total_cmp);
        let halves = |&value: &f64| {
            sorted.partition_point(|&other| other < value) + sorted.partition_point(|&other| other <= value)
        };
        arm.iter().map(halves).sum::<usize>() as f64 / (2 * arm.len() * baseline.len()) as f64
    };
    arm.iter().zip(baseline).map(on_level).sum::<f64>() / arm.len() as f64
}

/// Interpolates between the values, which must be in order.
pub fn quantile(sorted: &[f64], share: f64) -> f64 {
    let place = share * (sorted.len() - 1) as f64;
    let below = sorted[place.floor() as usize];
    let above = sorted[place.ceil() as usize];
    below + place.fract() * (above - below)
}

/// A percentile interval, from drawing each level's runs of each sample again, with replacement.
pub fn bootstrap<const N: usize>(
    samples: [&Strata; N],
    draws: usize,
    statistic: impl Fn([&Strata; N]) -> f64,
) -> Estimate {
    let mut stream = seeds::stream(0, "bootstrap", &[]);
    let mut drawn = samples.map(Strata::clone);
    let draw = |_| {
        for (drawn, values) in drawn.iter_mut().flatten().zip(samples.into_iter().flatten()) {
            drawn.fill_with(|| values[stream.random_range(0..values.len())]);
        }
        statistic(drawn.each_ref())
    };
    let mut values: Vec<f64> = (0..draws).map(draw).collect();
    values.sort_unstable_by(f64::total_cmp);
    Estimate { value: statistic(samples), low: quantile(&values, 0.025), high: quantile(&values, 0.975) }
}

/// The permutations of each level's runs between two arms. Each is a sum that rises with the difference in means.
struct Deals {
    sums: Vec<f64>,
    /// The observed statistic, which is among the permuted ones.
    observed: f64,
    /// Sums that are closer than this differ only by rounding.
    tie: f64,
}

impl Deals {
    /// The permutations depend only on how many runs there are.
    fn of(arm: &Strata, baseline: &Strata) -> Self {
        // On a level, the difference is a constant plus the sum of the arm's values times this scale.
        let scaled = |(arm, baseline): (&Vec<f64>, &Vec<f64>)| {
            let scale = 1.0 / arm.len() as f64 + 1.0 / baseline.len() as f64;
            (arm.iter().chain(baseline).map(|value| value * scale).collect::<Vec<_>>(), arm.len())
        };
        let mut levels: Vec<(Vec<f64>, usize)> = arm.iter().zip(baseline).map(scaled).collect();
        let observed: f64 = levels.iter().flat_map(|(values, count)| &values[..*count]).sum();
        let tie = 1e-12 * levels.iter().flat_map(|(values, _)| values).map(|value| value.abs()).sum::<f64>();
        let ways = |(values, count): &(Vec<f64>, usize)| {
            (0..*count).map(|k| (values.len() - k) as f64 / (k + 1) as f64).product::<f64>()
        };
        let sums = if levels.iter().map(ways).product::<f64>() <= MAX_EXACT {
            levels.iter().fold(vec![0.0], |sums, (values, count)| {
                let own = subset_sums(values, *count);
                sums.iter().flat_map(|sum| own.iter().map(move |own| sum + own)).collect()
            })
        } else {
            let mut stream = seeds::stream(0, "permutation", &[]);
            let draw = |_| {
                levels
                    .iter_mut()
                    .flat_map(|(values, count)| &*values.partial_shuffle(&mut stream, *count).0)
                    .sum()
            };
            (0..DRAWS).map(draw).chain([observed]).collect()
        };
        Self { sums, observed, tie }
    }
}

/// The two-sided p-value of the difference in means.
pub fn permutation_test(arm: &Strata, baseline: &Strata) -> f64 {
    let Deals { sums, observed, tie } = Deals::of(arm, baseline);
    let below = sums.iter().filter(|&&sum| sum <= observed + tie).count();
    let above = sums.iter().filter(|&&sum| sum >= observed - tie).count();
    (2.0 * below.min(above) as f64 / sums.len() as f64).min(1.0)
}

/// The difference in means. Its interval is of the shifts of the arm that [`permutation_test`] does not reject, so it
/// leaves out 0 just when that test is significant. With very few runs it is infinite.
pub fn mean_difference(arm: &Strata, baseline: &Strata) -> Estimate {
    let filled =
        |sample: &Strata, value: f64| sample.iter().map(|values| vec![value; values.len()]).collect();
    let deals = Deals::of(arm, baseline);
    // Taking a shift off the arm takes that shift times these off the sums.
    let slopes = Deals::of(&filled(arm, 1.0), &filled(baseline, 0.0));
    let moving =
        deals.sums.iter().zip(&slopes.sums).filter(|(_, slope)| **slope < slopes.observed - slopes.tie);
    let crossing = |(sum, slope)| (deals.observed - sum) / (slopes.observed - slope);
    let mut crossings: Vec<f64> = moving.map(crossing).collect();
    crossings.sort_unstable_by(f64::total_cmp);
    let tail = (deals.sums.len() as f64 * SIGNIFICANCE / 2.0) as usize;
    let rank = tail.checked_sub(deals.sums.len() - crossings.len());
    Estimate {
        value: mean(arm) - mean(baseline),
        low: rank.map_or(f64::NEG_INFINITY, |rank| crossings[rank]),
        high: rank.map_or(f64::INFINITY, |rank| crossings[crossings.len() - 1 - rank]),
    }
}

/// The sum of each choice of `count` of the values.
fn subset_sums(values: &[f64], count: usize) -> Vec<f64> {
    if 2 * count > values.len() {
        let total: f64 = values.iter().sum();
        return subset_sums(values, values.len() - count).into_iter().map(|rest| total - rest).collect();
    }
    let mut by_size = vec![Vec::new(); count + 1];
    by_size[0].push(0.0);
    for value in values {
        for size in (1..=count).rev() {
            let (smaller, own) = by_size.split_at_mut(size);
            own[0].extend(smaller[size - 1].iter().map(|sum| sum + value));
        }
    }
    by_size.swap_remove(count)
}

/// Holm's step-down adjustment.
pub fn holm(p_values: &[f64]) -> Vec<f64> {
    let mut order: Vec<usize> = (0..p_values.len()).collect();
    order.sort_by(|&a, &b| p_values[a].total_cmp(&p_values[b]));
    let mut adjusted = p_values.to_vec();
    let mut largest = 0.0_f64;
    for (rank, index) in order.into_iter().enumerate() {
        largest = largest.max(p_values[index] * (p_values.len() - rank) as f64);
        adjusted[index] = largest.min(1.0);
    }
    adjusted
}

fn fewest_seeds(sample: &Strata) -> usize {
    sample.iter().map(Vec::len).min().unwrap_or(0)
}

/// Tests each arm against the baseline, where higher is better.
pub fn judge(baseline: &Strata, arms: &[Strata]) -> Vec<Test> {
    use rayon::prelude::*;

    let p_values: Vec<f64> = arms.par_iter().map(|arm| permutation_test(arm, baseline)).collect();
    let has_enough = |arm: &Strata| fewest_seeds(arm).min(fewest_seeds(baseline)) >= MIN_SEEDS;
    let tested: Vec<f64> =
        arms.iter().zip(&p_values).filter(|(arm, _)| has_enough(arm)).map(|(_, &p)| p).collect();
    let mut adjusted = holm(&tested).into_iter();
    let test = |(arm, p): (&Strata, f64)| {
        let adjusted_p = has_enough(arm).then(|| adjusted.next()).flatten();
        let verdict = adjusted_p.map(|p| match p <= SIGNIFICANCE {
            true if mean(arm) > mean(baseline) => Verdict::Helps,
            true => Verdict::Hurts,
            false => Verdict::Unclear,
        });
        Test { p, adjusted_p, verdict }
    };
    arms.iter().zip(p_values).map(test).collect()
}

#[cfg(test)]
#[path = "statistics_test.rs"]
mod tests;
