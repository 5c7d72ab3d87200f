import numpy as np
import pytest
from scipy.special import expit, logit

from ml.tables.grid.calibration import Calibration


def outcomes(count, slope, text, seed):
    """A model whose true chance has `slope` times the logit that it claims."""
    rng = np.random.default_rng(seed)
    claimed = expit(rng.normal(2, 3, count))
    return [(sure, text, rng.random() < expit(slope * logit(sure))) for sure in claimed]


def test_an_overconfident_model_is_brought_to_its_true_chances(tmp_path):
    fitted = Calibration.fit(outcomes(5000, 0.4, "Total", 0), outcomes(5000, 1.6, "1.5", 1))
    fitted.save(tmp_path)
    loaded = Calibration.load(tmp_path)
    assert loaded.of_places([0.99], ["Total"]) == pytest.approx(
        [expit(0.4 * logit(0.99))], abs=0.02
    )
    assert loaded.of_texts([0.8], ["2.5"]) == pytest.approx([expit(1.6 * logit(0.8))], abs=0.02)


def test_without_evidence_nothing_changes_and_the_order_always_stays():
    assert Calibration.fit([], []).of_places([0.3, 0.9], ["", ""]) == pytest.approx([0.3, 0.9])
    reversed_ = Calibration.fit(outcomes(2000, -1, "", 0), [])
    low, high = reversed_.of_places([0.3, 0.9], ["", ""])
    assert low < high
