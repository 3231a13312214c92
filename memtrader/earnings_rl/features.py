"""Computes the features that are known when each sentence becomes visible, and that no action can change."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from memtrader.earnings_rl.prepared import PreparedCall

SPANS = (10, 60, 300)
"""The look-back periods, in seconds, over which a policy sees the price's move."""
MARKET_FEATURES = len(SPANS) + 4
FEATURE_LIMIT = 10.0


@dataclass(frozen=True)
class Episode:
    call: PreparedCall
    text: NDArray[np.float32]
    """A row for each step, with the sentence's embedding followed by the mean embedding of earlier sentences."""
    market: NDArray[np.float64]
    marks: NDArray[np.float64]
    """The latest closing price that is visible at each step."""
    filled: NDArray[np.intp]
    """The number of earlier orders whose fill is visible at each step."""

    @classmethod
    def of(cls, call: PreparedCall, embeddings: NDArray[np.float32], context: int) -> Self:
        bars, steps = call.bars, call.steps
        # A bar is known once it is over. `seen` counts the bars that are known at each step.
        times = np.array([bars.offset(step.visible_at) for step in steps])
        seen = np.clip(np.floor(times).astype(np.intp) - bars.bar_seconds + 1, 0, len(bars.close))
        closes, last = np.array(bars.close), np.maximum(seen - 1, 0)
        at_start = np.clip(int(bars.offset(call.starts_at)) - bars.bar_seconds, 0, last)
        earlier = [*(np.maximum(last - span, 0) for span in SPANS), at_start]
        moves = [100 * np.log(closes[last] / closes[then]) for then in earlier]
        minute_ago = np.maximum(seen - 60, 0)
        volume, traded = np.cumsum([0, *bars.volume]), np.cumsum([0, *bars.traded])
        usual = volume[seen] / np.maximum(seen, 1) * (seen - minute_ago)
        activity = [
            np.log((1 + volume[seen] - volume[minute_ago]) / (1 + usual)),
            (traded[seen] - traded[minute_ago]) / 60,
        ]
        # Time is given in hours, because the share of the call that has passed would give away the call's length.
        hours = [(step.visible_at - call.starts_at).total_seconds() / 3600 for step in steps]
        text = np.hstack([embeddings, _rolling_mean(embeddings, context)]) if context else embeddings
        return cls(call, text, np.stack([*moves, *activity, hours], 1), closes[last], np.searchsorted(call.fills, seen))


def _rolling_mean(embeddings: NDArray[np.float32], count: int) -> NDArray[np.float32]:
    """Return the mean of the `count` embeddings before each one. The first has none before it, so it gets itself."""
    means = [embeddings[max(0, n - count) : max(1, n)].mean(axis=0) for n in range(len(embeddings))]
    return np.stack(means)
