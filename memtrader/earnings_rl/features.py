"""What is known when each sentence becomes visible, whatever the agent has done."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from memtrader.earnings_rl.prepared import PreparedCall

SPANS = (10, 60, 300)
"""Seconds over which the price's move is shown."""
MARKET_FEATURES = len(SPANS) + 4
FEATURE_LIMIT = 10.0


@dataclass(frozen=True)
class Episode:
    call: PreparedCall
    text: NDArray[np.float32]
    """For each step, its sentence's embedding and then the rolling context."""
    market: NDArray[np.float64]
    marks: NDArray[np.float64]
    """The last close that can be seen."""
    filled: NDArray[np.intp]
    """How many of the earlier steps' orders can be seen to have filled."""

    @classmethod
    def of(cls, call: PreparedCall, embeddings: NDArray[np.float32], context: int) -> Self:
        bars, steps = call.bars, call.steps
        # A bar is known once it is over. `seen` counts those.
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
        # The share of the call that has passed would tell its length.
        hours = [(step.visible_at - call.starts_at).total_seconds() / 3600 for step in steps]
        text = np.hstack([embeddings, _rolling_mean(embeddings, context)]) if context else embeddings
        return cls(call, text, np.stack([*moves, *activity, hours], 1), closes[last], np.searchsorted(call.fills, seen))


def _rolling_mean(embeddings: NDArray[np.float32], count: int) -> NDArray[np.float32]:
    """Of the sentences before each one. The first has none, and stands for its own context."""
    means = [embeddings[max(0, n - count) : max(1, n)].mean(axis=0) for n in range(len(embeddings))]
    return np.stack(means)
