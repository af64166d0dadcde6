"""The bootstrap behind every report, against the same work done by scikit-learn in a loop."""

import time

import numpy as np
from sklearn import metrics as sklearn_metrics
from sklearn.linear_model import LogisticRegression

from training.stats import metrics
from training.stats.regression import Floats, expit, logit


def bootstrap_seconds(rows: int = 30_000, resamples: int = 500) -> tuple[float, float]:
    """CPU seconds for ours and for the loop, on synthetic risks. Fails unless they agree."""
    random = np.random.default_rng(7)
    log_odds = random.normal(-2, 1.3, rows)
    outcome, risk = (random.random(rows) < expit(log_odds)).astype(float), expit(0.9 * log_odds)

    start = time.process_time()
    ours = metrics.bootstrap(outcome, risk, 0.2, resamples=resamples)
    middle = time.process_time()
    theirs = _scikit_learn_loop(outcome, risk, 0.2, resamples)
    end = time.process_time()

    for name, bounds in theirs.items():
        np.testing.assert_allclose((ours[name].low, ours[name].high), bounds, atol=2e-3)
    return middle - start, end - middle


def _scikit_learn_loop(
    outcome: Floats, risk: Floats, threshold: float, resamples: int
) -> dict[str, Floats]:
    """The same resamples. It is spared the calibration intercept and ECI, which ours includes."""
    random, draws = np.random.default_rng(0), []
    for _ in range(resamples):
        drawn = random.integers(len(outcome), size=len(outcome))
        events, risks = outcome[drawn], risk[drawn]
        cleared, false_alarms, missed, hits = sklearn_metrics.confusion_matrix(
            events, risks >= threshold
        ).ravel()
        line = LogisticRegression(C=np.inf).fit(logit(risks)[:, None], events)
        draws.append(
            {
                "auroc": sklearn_metrics.roc_auc_score(events, risks),
                "auprc": sklearn_metrics.average_precision_score(events, risks),
                "brier": sklearn_metrics.brier_score_loss(events, risks),
                "slope": line.coef_[0, 0],
                "sensitivity": hits / (hits + missed),
                "specificity": cleared / (cleared + false_alarms),
            }
        )
    return {name: np.quantile([d[name] for d in draws], (0.025, 0.975)) for name in draws[0]}


if __name__ == "__main__":
    ours, loop = bootstrap_seconds()
    print(f"ours {ours:.2f} s, scikit-learn loop {loop:.2f} s: {loop / ours:.0f} times faster")
