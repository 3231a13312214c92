"""How often the 95% intervals cover the truth, on simulated returns with no edge.

python -m benchmarks.coverage
"""

import numpy as np

from memtrader.stats.bootstrap import interval, sharpe, yearly_gap
from tests.simulations import no_edge

WINDOWS = 2000


def main() -> None:
    print("days, Sharpe ratio, its gap, the return's gap")
    for days in (20, 60, 250):
        rng, covered = np.random.default_rng(days), []
        for _ in range(WINDOWS):
            agent, held = no_edge(rng, days)
            found = (
                interval(lambda returns: sharpe(returns, 252), agent),
                interval(lambda a, b: sharpe(a, 252) - sharpe(b, 252), agent, held),
                yearly_gap(agent, held, 252),
            )
            covered.append([not (each and each.excludes_zero) for each in found])
        print(days, *(f"{share:.1%}" for share in np.mean(covered, axis=0)))


if __name__ == "__main__":
    main()
