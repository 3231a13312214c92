from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from memtrader.engine.splice import PriceChangedError, Rescaling, rescaling
from memtrader.market.prices import Bar
from tests.datasets import DAYS, walk

BARS = [Bar(day, round(opening / 100, 2), round(close / 100, 2)) for day, opening, close in walk(DAYS[:12])]


def times(ratio, bars=BARS, digits=2):
    return [Bar(bar.day, round(bar.open * ratio, digits), round(bar.close * ratio, digits)) for bar in bars]


def compare(now, then=None):
    return rescaling(then or [(bar, 1.0) for bar in BARS], {bar.day: bar for bar in now})


@given(st.floats(0.05, 20), st.sampled_from([2, 4, 12]))
def test_any_ratio_is_found_however_the_vendor_rounds(ratio, digits):
    found = compare(times(ratio, digits=digits))
    assert (found.scale * ratio, found.late_dividends) == (pytest.approx(1, rel=2e-3), [])


@given(st.sampled_from([1, 0.99, 0.1]), st.integers(0, 11), st.sampled_from([0.97, 1.03, 2]), st.booleans())
def test_one_changed_close_or_bar_is_refused_and_named(ratio, place, change, whole_bar):
    now = times(ratio, digits=4)
    now[place] = (
        times(change, [now[place]], 4)[0] if whole_bar else replace(now[place], close=now[place].close * change)
    )
    if ratio != 1 and whole_bar and (place, change) == (11, 1.03):
        assert compare(now).late_dividends  # Nothing tells this from a dividend on the last day.
        return
    with pytest.raises(PriceChangedError, match=f"on {DAYS[place]} was"):
        compare(now)


def test_unchanged_prices_keep_their_scale_to_the_last_digit():
    halved = times(0.5)
    then = [*((bar, 1.0) for bar in BARS[:8]), *((bar, 2.00003) for bar in halved[8:])]
    assert compare(halved, then) == Rescaling(2.00003)


def test_a_dividend_that_the_vendor_applies_late_is_accepted_also_under_a_later_split():
    now = [*times(0.99, BARS[:10], 6), *BARS[10:]]
    assert compare(now) == Rescaling(1.0, [DAYS[9]])
    assert compare(times(0.25, now, 6)) == Rescaling(pytest.approx(4), [DAYS[9]])


@pytest.mark.parametrize(
    ("now", "message"),
    [
        ([*times(0.5, BARS[:10]), *BARS[10:]], "at the new scale"),
        (BARS[1:], f"bar of {DAYS[0]} is gone"),
        ([replace(bar, open=None) for bar in BARS], "open on .* is gone"),
    ],
)
def test_a_split_that_the_run_lived_through_unadjusted_or_a_lost_price_is_refused(now, message):
    with pytest.raises(PriceChangedError, match=message):
        compare(now)
