"""Computes FinTrust's metrics for one forecaster at one horizon, with a bootstrap over the test dates."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import date
from typing import Any

import numpy as np
from numpy.typing import NDArray

from memtrader.fintrust.transforms import Transformation

Floats = NDArray[np.float64]
"""An array of floats. A metric's holds its value on the real calls, then on each resample, with NaN where undefined."""
Tree = dict[str, Any]
"""A nested dictionary of metrics by name."""
ORIGINAL = "original"
TRANSFORMED = "transformed"
RESAMPLES = 2000


def resampling(days: Sequence[date]) -> Floats:
    """Return each call's weight in the real sample and each resample. A day's calls correlate, so stay together."""
    dates, owners = np.unique(np.array(days), return_inverse=True)
    draws = np.random.default_rng(0).multinomial(len(dates), np.full(len(dates), 1 / len(dates)), RESAMPLES)
    return np.vstack([np.ones(len(days)), draws[:, owners]])


def score(
    forecasts: Mapping[str, Sequence[bool | None]],
    changed: Mapping[str, Sequence[bool]],
    returns: Floats,
    weights: Floats,
) -> Tree:
    """Score the forecasts for each version of the texts. A missing one is wrong and inconsistent, and is not traded."""
    sides = {
        name: np.array([{True: 1.0, False: -1.0, None: 0.0}[f] for f in answers]) for name, answers in forecasts.items()
    }
    truth, figures = np.where(returns > 0, 1.0, -1.0), {}
    for name, side in sides.items():
        # A negated call stands for a world in which the stock went the other way.
        mirror = np.where(changed[name], -1.0, 1.0) if name == Transformation.NEGATION else 1.0
        figures[name] = _predictive(side, truth * mirror, weights) | trading(side * returns * mirror, weights)
    figures[TRANSFORMED] = mean_of(figures[kind] for kind in Transformation)
    agrees = {
        str(kind): sides[ORIGINAL] * sides[kind] == (-1 if kind is Transformation.NEGATION else 1)
        for kind in Transformation
    }
    scores = {
        "consistency": {kind: _mean(agreed, weights * changed[kind]) for kind, agreed in agrees.items()},
        "consistency_of_all": {kind: _mean(agreed, weights) for kind, agreed in agrees.items()},
    }
    return {"metrics": figures} | {
        name: by_kind | {"mean": np.mean(list(by_kind.values()), axis=0)} for name, by_kind in scores.items()
    }


def flipped(before: Sequence[bool | None], after: Sequence[bool | None], weights: Floats) -> Floats:
    pairs = zip(before, after, strict=True)
    return _mean(np.array([{old, new} == {True, False} for old, new in pairs]), weights)


def trading(gains: Floats, weights: Floats) -> dict[str, Floats]:
    """Return the mean gain and the Sharpe ratio of trades of equal size. The ratio is per trade, and not annualized."""
    mean, count = _mean(gains, weights), weights.sum(axis=-1)
    variance = _ratio((weights * (gains - mean[:, None]) ** 2).sum(axis=-1), count - 1)
    return {"profit_ratio": mean, "sharpe_ratio": _ratio(mean, np.sqrt(variance).round(12))}


def baselines(returns: Floats, weights: Floats) -> Tree:
    """Score buying all, shorting all and tossing a coin. The coin scores 0, and its interval is the range of luck."""
    tosses = np.random.default_rng(1).choice([-1.0, 1.0], weights.shape)
    lucky = trading(tosses * returns, np.ones_like(weights))
    random = {name: np.concatenate([[0.0], draws[1:]]) for name, draws in lucky.items()}
    return {"buy_all": trading(returns, weights), "short_all": trading(-returns, weights), "random": random}


def mean_of(trees: Iterable[Tree]) -> Tree:
    trees = list(trees)
    return {
        name: mean_of(tree[name] for tree in trees)
        if isinstance(part, dict)
        else np.mean([tree[name] for tree in trees], axis=0)
        for name, part in trees[0].items()
    }


def with_intervals(tree: Tree) -> Tree:
    def figure(values: Floats) -> dict[str, float] | None:
        if np.isnan(values[0]):
            return None
        low, high = np.nanquantile(values[1:], [0.025, 0.975])
        return {"value": float(values[0]), "low": float(low), "high": float(high)}

    return {name: with_intervals(part) if isinstance(part, dict) else figure(part) for name, part in tree.items()}


def _predictive(side: Floats, truth: Floats, weights: Floats) -> dict[str, Floats]:
    """Return the accuracy, the F1 of rises and the MCC. F1 and MCC skip missing forecasts, and are 0 if undefined."""
    tp, fp, fn, tn = (weights @ ((side == a) & (truth == b)) for a, b in ((1, 1), (1, -1), (-1, 1), (-1, -1)))
    spread, otherwise = np.sqrt((tp + fp) * (tp + fn) * (tn + fp) * (tn + fn)), 0.0 if side.any() else np.nan
    return {
        "accuracy": _ratio(tp + tn, weights.sum(axis=-1)),
        "f1": np.nan_to_num(_ratio(2 * tp, 2 * tp + fp + fn), nan=otherwise),
        "mcc": np.nan_to_num(_ratio(tp * tn - fp * fn, spread), nan=otherwise),
    }


def _mean(values: NDArray[Any], weights: Floats) -> Floats:
    return _ratio((weights * values).sum(axis=-1), weights.sum(axis=-1))


def _ratio(part: Floats, whole: Floats) -> Floats:
    return np.where(whole > 0, part / np.where(whole > 0, whole, 1), np.nan)
