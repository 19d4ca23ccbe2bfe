"""Writes crates/study/data/statistics.json from rliable, SciPy and statsmodels.

pip install rliable statsmodels 'pandas<3'
python scripts/statistics_fixture.py
"""

import json
import math
from pathlib import Path

import numpy as np
from rliable import library, metrics
from scipy import stats
from statsmodels.stats.multitest import multipletests

DRAWS = 20_000
# The levels, the seeds of the arm and of the baseline, and the decimals kept, which decide how often values tie.
SIZES = [(1, 5, 5, 3), (1, 10, 10, 3), (1, 9, 6, 1), (2, 5, 5, 3), (1, 15, 12, 3), (3, 10, 8, 2)]


def interval(scores: object, statistic: object) -> list[float]:
    values, intervals = library.get_interval_estimates({"": scores}, statistic, reps=DRAWS)
    return [float(np.ravel(values[""])[0]), *map(float, np.ravel(intervals[""]))]


def p_value(arm: np.ndarray, baseline: np.ndarray, exact: bool, random: np.random.Generator) -> float:
    """SciPy has no strata, so with several levels this joins its null distributions of each level."""
    tests = [
        stats.permutation_test(
            (own, other),
            lambda x, y, axis: x.mean(axis) - y.mean(axis),
            vectorized=True,
            n_resamples=np.inf if exact else 400_000,
            rng=random,
        )
        for own, other in zip(arm.T, baseline.T)
    ]
    if len(tests) == 1:
        return float(tests[0].pvalue)
    nulls, observed = [test.null_distribution for test in tests], sum(test.statistic for test in tests)
    null = np.add.outer(*nulls).ravel() if exact else sum(random.choice(null, 400_000) for null in nulls)
    return min(1.0, 2 * float(min(np.mean(null <= observed + 1e-12), np.mean(null >= observed - 1e-12))))


def case(levels: int, seeds: int, baseline_seeds: int, decimals: int, random: np.random.Generator) -> dict:
    offsets = 0.2 * np.arange(levels)
    arm = (random.beta(3, 2, (seeds, levels)) + offsets).round(decimals)
    baseline = (random.beta(2, 2.5, (baseline_seeds, levels)) + offsets).round(decimals)
    exact = math.comb(seeds + baseline_seeds, seeds) ** levels <= 200_000
    return dict(
        arm=arm.T.tolist(),
        baseline=baseline.T.tolist(),
        iqm=interval(arm, lambda x: np.array([metrics.aggregate_iqm(x)])),
        difference=interval(
            (arm, baseline), lambda x, y: np.array([metrics.aggregate_iqm(x) - metrics.aggregate_iqm(y)])
        ),
        improvement=interval((arm, baseline), metrics.probability_of_improvement),
        p=p_value(arm, baseline, exact, random),
        exact=exact,
    )


if __name__ == "__main__":
    np.random.seed(0)
    generator, raw = np.random.default_rng(0), [0.04, 0.001, 0.03, 0.6, 0.012, 0.03]
    fixture = dict(
        cases=[case(*sizes, generator) for sizes in SIZES], holm=[raw, list(multipletests(raw, method="holm")[1])]
    )
    (Path(__file__).resolve().parent.parent / "crates/study/data/statistics.json").write_text(
        json.dumps(fixture) + "\n"
    )
