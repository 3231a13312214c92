"""Calls web services for market data under a rate limit, and retries transient failures."""

import json
import logging
import re
import time
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import httpx

from memtrader.errors import FetchError
from memtrader.keys import without_keys
from memtrader.retrying import RetryPolicy, TransientError, parse_retry_after
from memtrader.tables.cells import Record

T = TypeVar("T")
# The four pauses add up to 75 seconds, which outlasts a per-minute rate limit.
RETRIES = RetryPolicy(tries=5, first_pause=5, longest_pause=40, longest_retry_after=120)
log = logging.getLogger(__name__)
_ESCAPE = re.compile(r'\\(["\\/bfnrtu])?')
"""Matches a backslash and any valid JSON escape after it, so that GDELT's invalid escapes can be removed."""


class RefusedError(FetchError):
    """A data service refused a request, and retrying would not help."""


class Pace:
    def __init__(self, service: str, per_minute: float) -> None:
        self.service = service
        self._gap = 60 / per_minute
        self._next = 0.0

    def ask(self, request: Callable[[], T]) -> T:
        def paced() -> T:
            pause(max(0.0, self._next - time.monotonic()))
            self._next = time.monotonic() + self._gap
            return request()

        def announce(error: TransientError, seconds: float) -> None:
            log.info("%s %s. Trying again in %.0f s.", self.service, error, seconds)

        try:
            return RETRIES.call(paced, pause, announce)
        except TransientError as error:
            if seconds := RETRIES.refused_wait(error):
                raise FetchError(f"{self.service} {error}. Try again in {seconds / 60:.0f} minutes.") from None
            raise FetchError(f"{self.service} {error}, {RETRIES.tries} times in a row. Try again later.") from None


class Service:
    """A client for one JSON endpoint. Its errors never quote the URL, which may contain an API key."""

    def __init__(
        self,
        pace: Pace,
        url: str,
        headers: Mapping[str, str],
        key_names: str,
        check: Callable[[Any], None] = lambda _: None,
    ) -> None:
        """`check` receives each parsed response, and raises if the body reports an error despite a good status."""
        self._pace = pace
        self._url = url
        self._headers = headers
        self._check = check
        self._key_names = key_names

    def get(self, **parameters: str | int) -> Any:
        return self._pace.ask(lambda: self._get(parameters))

    def _get(self, parameters: Mapping[str, str | int]) -> Any:
        try:
            reply = httpx.get(
                self._url, params=parameters, headers={"User-Agent": "memtrader", **self._headers}, timeout=30
            )
        except httpx.HTTPError as error:
            raise TransientError(f"cannot be reached ({type(error).__name__})") from None
        if reply.status_code == 429:
            wait = parse_retry_after(reply.headers.get("Retry-After", ""))
            raise TransientError("says that its rate limit is reached", wait)
        if reply.is_server_error:
            raise TransientError(f"answered {reply.status_code}")
        said = without_keys(reply.text, *self._headers.values())[:200]
        if not reply.is_success:
            fix = f" Check {self._key_names}." if reply.status_code in (401, 403) and self._key_names else ""
            raise RefusedError(f"{self._pace.service} refused the request ({reply.status_code}: {said}).{fix}")
        try:
            answer = json.loads(_ESCAPE.sub(lambda found: found[0] if found[1] else "", reply.text), strict=False)
        except ValueError:
            raise TransientError(f"answered {said!r}, which is not JSON") from None
        self._check(answer)
        return answer


def pause(seconds: float) -> None:
    time.sleep(seconds)


def list_of_news(service: str, items: Any) -> list[Record]:
    if not isinstance(items, list) or not all(isinstance(item, dict) for item in items):
        raise FetchError(f"{service} answered with something other than a list of news.")
    return items
