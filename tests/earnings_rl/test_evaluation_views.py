import pytest

from memtrader.earnings_rl.views import verdict


@pytest.mark.parametrize(
    ("lows", "named"), [([1], "a"), ([-1], "none"), ([1, 1], "all"), ([-1, 1, 0], "b"), ([1, -1, 1], "all but b")]
)
def test_the_verdict_names_who_is_ahead_by_the_shorter_list(lows, named):
    policies = [
        {"name": name, "trades": 1, "mean_return": {"low": -1}, "leads": {"random": {"low": low}}}
        for name, low in zip("abc", lows, strict=False)
    ]
    found = {"policies": policies, "calls": ["x", "y"], "baselines": {"random": {"mean_return": {"high": 1}}}}
    assert next(verdict(found)) == f'Ahead of "Random" by more than luck: {named}.'
