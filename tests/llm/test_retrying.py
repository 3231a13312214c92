from unittest.mock import Mock

import pytest

from memtrader.retrying import RetryPolicy, TransientError

POLICY = RetryPolicy(tries=5, first_pause=1, longest_pause=4, longest_retry_after=60)


def test_pauses_double_up_to_the_longest_and_are_never_shorter_than_retry_after():
    pauses, waits = [], (None, 30, 1, None)
    assert POLICY.call(Mock(side_effect=[*(TransientError("busy", w) for w in waits), "done"]), pauses.append) == "done"
    assert pauses == [1, 30, 4, 4]


@pytest.mark.parametrize(
    ("error", "tries"),
    [(TransientError("busy"), 5), (TransientError("busy", 61), 1), (ValueError(), 1), (KeyboardInterrupt(), 1)],
)
def test_the_last_error_is_raised_without_a_further_pause(error, tries):
    pauses, attempt = [], Mock(side_effect=error)
    with pytest.raises(type(error)):
        POLICY.call(attempt, pauses.append)
    assert (attempt.call_count, len(pauses)) == (tries, tries - 1)
