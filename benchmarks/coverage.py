"""How often the 95% intervals cover the truth, on simulated returns.

python -m benchmarks.coverage
"""

from itertools import product

import numpy as np

from memtrader.stats.bootstrap import interval, sharpe, yearly_gap
from tests.simulations import no_edge, panel_coverage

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
    print("days, edge, rank IC, rank IC over five days")
    for days, edge in product((50, 250), (0.0, 0.1)):
        print(
            days, edge, *(f"{share:.1%}" for share in panel_coverage(np.random.default_rng(days), WINDOWS, days, edge))
        )


if __name__ == "__main__":
    main()
