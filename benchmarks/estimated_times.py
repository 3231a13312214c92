"""How far the times that `calls prepare` estimates are from the real ones, on transcripts that have them.

python benchmarks/estimated_times.py TRANSCRIPT...
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

from memtrader.earnings_rl.aligning import MARGIN, timed_sentences
from memtrader.earnings_rl.transcripts import read_transcript

if __name__ == "__main__":
    for path in map(Path, sys.argv[1:]):
        segments = read_transcript(path)
        real = np.array([each.ended for each in timed_sentences(segments, margin=0)])
        bare = [replace(each, start=None, end=None) for each in segments]
        pace = sum(len(each.text.split()) for each in segments) / real[-1] * 60
        for name, length in (("by pace", None), ("by length", real[-1])):
            lateness = np.array([each.ended for each in timed_sentences(bare, MARGIN, length)]) - real
            least, median, most = np.percentile(lateness, [0, 50, 100])
            print(
                f"{path.name} ({pace:.0f} words a minute), {name}: {least:+.0f} to {most:+.0f} s, median {median:+.0f}"
            )
