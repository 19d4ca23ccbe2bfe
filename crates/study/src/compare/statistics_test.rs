use serde::Deserialize;

use super::*;

#[derive(Deserialize)]
struct Fixture {
    cases: Vec<Case>,
    holm: [Vec<f64>; 2],
}

/// Intervals are the value, the low end and the high end.
#[derive(Deserialize)]
struct Case {
    arm: Strata,
    baseline: Strata,
    iqm: [f64; 3],
    difference: [f64; 3],
    improvement: [f64; 3],
    p: f64,
    exact: bool,
}

#[test]
fn the_statistics_match_rliable_and_scipy() {
    let fixture: Fixture = serde_json::from_str(include_str!("../../data/statistics.json")).unwrap();
    for Case { arm, baseline, iqm, difference, improvement, p, exact } in &fixture.cases {
        let estimates = [
            (bootstrap([arm], 50_000, |[arm]| interquartile_mean(arm)), iqm),
            (
                bootstrap([arm, baseline], 50_000, |[a, b]| interquartile_mean(a) - interquartile_mean(b)),
                difference,
            ),
            (bootstrap([arm, baseline], 50_000, |[a, b]| probability_of_improvement(a, b)), improvement),
        ];
        // The ends differ by the noise of two sets of draws. A probability moves in steps of one pair of runs.
        let steps = [0.0, 0.0, 1.0 / (arm.len() * arm[0].len() * baseline[0].len()) as f64];
        for ((got, &[value, low, high]), step) in estimates.into_iter().zip(steps) {
            let is_near = |got: f64, want: f64| (got - want).abs() <= step.max(0.04 * (high - low)) + 1e-12;
            assert!(
                (got.value - value).abs() < 1e-12 && is_near(got.low, low) && is_near(got.high, high),
                "{got:?}: {value} {low} {high}"
            );
        }
        let got = permutation_test(arm, baseline);
        let noise = 4.0 * (2.0 * p / DRAWS as f64).sqrt() + 1e-4;
        assert!((got - p).abs() < if *exact { 1e-12 } else { noise }, "{got}, not {p}");
    }
    let [raw, want] = &fixture.holm;
    assert!(holm(raw).iter().zip(want).all(|(got, want)| (got - want).abs() < 1e-15));
}

#[test]
fn levels_count_equally_whatever_their_seeds() {
    let sample = vec![vec![0.0; 2], vec![1.0; 6]];
    assert_eq!([mean(&sample), median(&sample)], [0.5, 0.0]);
    assert!((interquartile_mean(&sample) - 0.5).abs() < 1e-15);
    assert_eq!(median(&vec![vec![3.0, f64::INFINITY, 1.0, 2.0, f64::INFINITY]]), 3.0);
}

/// The share of 1,000 studies in which some arm gets a verdict of helps or hurts.
fn verdict_rate([arms, levels, seeds]: [usize; 3], shift: f64) -> f64 {
    let mut stream = seeds::stream(0, "studies", &[arms as u64, levels as u64, seeds as u64]);
    // As real seeds do, some take off and others never.
    let mut sample = |shift: f64| -> Strata {
        let mut run =
            || shift + if stream.random_bool(0.6) { 0.5 + 0.4 * stream.random::<f64>() } else { 0.0 };
        (0..levels).map(|_| (0..seeds).map(|_| run()).collect()).collect()
    };
    let studies = (0..1000).filter(|_| {
        let baseline = sample(0.0);
        let arms: Vec<_> = (1..arms).map(|_| sample(shift)).collect();
        judge(&baseline, &arms).iter().any(|test| test.verdict.unwrap() != Verdict::Unclear)
    });
    studies.count() as f64 / 1000.0
}

#[test]
fn equal_arms_rarely_get_a_verdict_and_unequal_ones_do() {
    for sizes in [[2, 1, 5], [2, 1, 10], [2, 2, 5], [5, 1, 7]] {
        // Five percent, and two standard errors of 1,000 studies.
        let rate = verdict_rate(sizes, 0.0);
        println!("{sizes:?}: {rate}");
        assert!(rate <= 0.064, "{sizes:?}: {rate}");
    }
    assert_eq!(verdict_rate([2, 1, 5], 1.0), 1.0);
}

#[test]
fn four_seeds_get_no_verdict_and_do_not_count_in_the_correction() {
    let tests = judge(&vec![vec![0.1, 0.2, 0.3, 0.4, 0.5]], &[vec![vec![1.0; 4]], vec![vec![-1.0; 5]]]);
    assert_eq!([tests[0].verdict, tests[1].verdict], [None, Some(Verdict::Hurts)]);
    assert_eq!(tests[1].adjusted_p, Some(2.0 / 252.0));
}

#[test]
fn the_interval_of_a_difference_ends_where_the_test_starts_to_reject() {
    let mut stream = seeds::stream(0, "intervals", &[]);
    for sizes in [&[[5, 5]][..], &[[7, 4]], &[[5, 5], [6, 5]], &[[20, 20]], &[[5, 6]; 3]] {
        let [arm, baseline]: [Strata; 2] = [0, 1].map(|side| {
            sizes.iter().map(|size| (0..size[side]).map(|_| stream.random()).collect()).collect()
        });
        let p_at = |shift: f64| {
            let shifted =
                arm.iter().map(|values| values.iter().map(|value| value - shift).collect()).collect();
            permutation_test(&shifted, &baseline)
        };
        let Estimate { value, low, high } = mean_difference(&arm, &baseline);
        let is_rejected = [low - 1e-7, low + 1e-7, value, high - 1e-7, high + 1e-7]
            .map(|shift| p_at(shift) <= SIGNIFICANCE);
        assert_eq!(is_rejected, [true, false, false, false, true], "{sizes:?}");
    }
    // Three runs against three have 20 deals, of which none is in a tail of 2.5%.
    assert_eq!(mean_difference(&vec![vec![1.0; 3]], &vec![vec![0.0; 3]]).low, f64::NEG_INFINITY);
}
