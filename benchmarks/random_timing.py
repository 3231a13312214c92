"""How often a rule with no edge ranks in the top 5%, and in the bottom 5%, of its random policies.

python -m benchmarks.random_timing
"""

import numpy as np

from tests.simulations import RULES, timing_rank

WINDOWS = 2000
# Days in the window, and the daily drift. The last is about 10% a year.
MARKETS = ((20, 0.0), (35, 0.0), (250, 0.0), (250, 0.0004))


def main() -> None:
    print("rule", *(f"{days} days, drift {drift}" for days, drift in MARKETS), sep=" | ")
    for number, (name, rule) in enumerate(RULES.items()):
        shares = []
        for days, drift in MARKETS:
            rng = np.random.default_rng([number, days])
            found = (timing_rank(rng, rule, days, drift) for _ in range(WINDOWS))
            ranks = np.array([rank for rank in found if rank is not None])
            shares.append(f"{np.mean(ranks >= 0.95):.1%} / {np.mean(ranks <= 0.05):.1%}")
        print(name, *shares, sep=" | ")


if __name__ == "__main__":
    main()
