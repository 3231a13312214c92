"""Made-up calls, in which what is said moves the price."""

import random
from datetime import UTC, datetime, timedelta
from pathlib import Path

from memtrader.earnings_rl.aligning import Recording, align
from memtrader.earnings_rl.prepared import save_calls
from tests.texts import THINGS

START = datetime(2025, 1, 30, 22, tzinfo=UTC)
PACE = 5
"""Seconds for each sentence."""


def write_bars(name, prices, start=START):
    """`prices` has a price, or an open, a close and a volume, for each second that traded."""
    bars = {second: own if isinstance(own, tuple) else (own, own, 100) for second, own in prices.items()}
    lines = [f"{start + timedelta(seconds=second)},{o},{c},{v},VELQ\n" for second, (o, c, v) in bars.items()]
    Path(name).write_text("ts_event,open,close,volume,symbol\n" + "".join(lines))
    return Path(name)


def call_of(texts, prices, folder=Path(), name="call", start=START):
    """Sentence n ends at 5(n + 1) seconds."""
    rows = [f"{PACE * n}\t{PACE * (n + 1)}\t{text}\n" for n, text in enumerate(texts)]
    (transcript := folder / f"{name}.tsv").write_text("start\tend\ttext\n" + "".join(rows))
    bars = write_bars(folder / f"{name}.csv", prices, start)
    return align(Recording(transcript, bars, start, None, None), 240, None, None)[0]


def planted(folder, delay, count=20, sentences=40):
    """Each sentence says rose or fell. The price follows by 0.4% after the fill of the sentence `delay` later."""
    rng, calls = random.Random(delay), []
    (folder / "raw").mkdir()
    for day in range(count):
        cues, price, prices = rng.choices([1, -1], k=sentences), 100.0, {}
        for second in range(PACE * (sentences + 2)):
            n, within = divmod(second, PACE)
            price *= (
                1
                + rng.gauss(0, 0.0002)
                + (0.004 * cues[n - 1 - delay] if within == 3 and 0 <= n - 1 - delay < sentences else 0)
            )
            prices[second] = round(price, 4)
        texts = [f"{rng.choice(THINGS)} {'rose' if cue > 0 else 'fell'}." for cue in cues]
        calls.append(call_of(texts, prices, folder / "raw", f"VELQ-{day:02}", START + timedelta(days=day)))
    save_calls(calls, folder / "prepared", replace=False)
    return folder / "prepared"
