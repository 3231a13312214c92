"""The retry policy that model servers and data services share: exponential backoff that obeys Retry-After."""

import math
import random
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any, TypeVar

T = TypeVar("T")


class TransientError(Exception):
    """A failure that may be gone at the next try. `retry_after` is the wait that the server asks for, in seconds."""

    def __init__(self, message: str, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.retry_after = retry_after


@dataclass(frozen=True)
class RetryPolicy:
    """How often to try a call, and how many seconds to pause between tries. Each pause is twice the one before."""

    tries: float
    first_pause: float
    longest_pause: float
    longest_retry_after: float = math.inf
    jitter: float = 0.0
    """The largest fraction by which a pause is shortened at random, so that threads do not all retry at once."""

    def call(
        self,
        attempt: Callable[[], T],
        sleep: Callable[[float], None],
        on_retry: Callable[[Any, float], None] = lambda error, pause: None,
    ) -> T:
        """Return the result of `attempt`, retrying after each `TransientError`, or raise the last such error."""
        import tenacity

        backoff = tenacity.wait_exponential(self.first_pause, self.longest_pause)

        def error(state: Any) -> Any:
            return state.outcome.exception()

        return tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(TransientError),
            wait=lambda state: max(backoff(state) * random.uniform(1 - self.jitter, 1), error(state).retry_after or 0),
            stop=lambda state: state.attempt_number >= self.tries or self.refused_wait(error(state)) > 0,
            before_sleep=lambda state: on_retry(error(state), state.upcoming_sleep),
            sleep=lambda seconds: sleep(float(seconds)),
            reraise=True,
        )(attempt)

    def refused_wait(self, error: TransientError) -> float:
        """Return the seconds that the server asks for if they exceed `longest_retry_after`, and otherwise 0."""
        return error.retry_after if error.retry_after and error.retry_after > self.longest_retry_after else 0


def parse_retry_after(header: str) -> float | None:
    """Return the seconds to wait that a Retry-After header gives, as a number or a date, or None if it is invalid."""
    with suppress(ValueError):
        moment = parsedate_to_datetime(header)
        return max(0.0, (moment.replace(tzinfo=moment.tzinfo or UTC) - datetime.now(UTC)).total_seconds())
    with suppress(ValueError):
        return max(float(header), 0) if math.isfinite(float(header)) else None
    return None
