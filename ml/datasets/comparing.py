"""What a recipe gives the gate, so that two models can be compared fairly.

The gate takes a metric as a mean of one score for each sample. Where it is no such mean, as F1 and
AUROC are not, a sample's score is its jackknife pseudo-value: it says how far the metric would move
without that sample.
"""

from collections.abc import Collection, Sequence

import numpy as np
from numpy.typing import ArrayLike

from ml.engine import InputError


def pseudo_values(whole: float, without_each: ArrayLike) -> np.ndarray:
    """From the metric, and the metric without each sample, which is NaN where it has no value."""
    values = np.nan_to_num(np.asarray(without_each, float), nan=whole, posinf=whole, neginf=whole)
    return whole + (len(values) - 1) * (values.mean() - values)


@np.errstate(divide="ignore", invalid="ignore")
def ratio_values(tops: ArrayLike, bottoms: ArrayLike) -> np.ndarray:
    """For a metric that is one sum over the samples divided by another."""
    top, bottom = np.asarray(tops, float), np.asarray(bottoms, float)
    return pseudo_values(top.sum() / bottom.sum(), (top.sum() - top) / (bottom.sum() - bottom))


def require_same_classes(
    known: Collection[str], now: Collection[str], tested: Sequence[str]
) -> None:
    """A model cannot be right on a class that it knows by another name. A few new ones are fair."""
    gone, new = sorted(set(known) - set(now)), sorted(set(now) - set(known))
    unknown = sum(name not in known for name in tested)
    if (gone and new) or unknown > len(tested) / 2:
        lost = f", and the data no longer has {', '.join(gone):.200}" if gone else ""
        raise InputError(f"it does not know the classes {', '.join(new):.200}{lost}")
