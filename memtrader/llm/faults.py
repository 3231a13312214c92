"""Reads the status, error codes and requested wait from a model server's error, whichever library raised it."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from memtrader.retrying import parse_retry_after

_CODE_KEYS = ("code", "type", "status", "reason")
_NO_CREDIT = re.compile(r"insufficient_(?:quota|balance|credit|funds)|billing|payment|exceeded_current_quota")
_SPENT = re.compile(
    r"insufficient[ _](?:quota|balance|credit|funds)|(?:credit|balance)[^.]{0,40}(?:depleted|exhausted|too low)", re.I
)
_WRONG_KEY = re.compile(r"api_key|authentication|unauthenticated")
_TOO_LONG = re.compile(r"context[ _](?:size|length|window)|prompt is too long", re.IGNORECASE)
REFUSALS = (400, 403, 413, 422, 451, 501)


@dataclass(frozen=True)
class Fault:
    error: Exception
    status: int | None
    """The HTTP status of the error. If a gateway reports an error with status 200, it is the status in the body."""
    codes: str
    """All the error codes and types in the response body, in lower case and joined by spaces."""
    wait: float | None
    """The number of seconds that the server asks the client to wait before retrying, if it says."""
    message: str
    """The exception's text, followed by the message in the response body if the library left that out."""

    @classmethod
    def of(cls, error: Exception) -> "Fault":
        fields = [pair for cause in _causes(error) for pair in _fields(_body(cause))]
        given = [getattr(owner, "status_code", None) for cause in _causes(error) for owner in (cause, _reply(cause))]
        given += [int(str(value)) for key, value in fields if key == "code" and str(value).isdecimal()]
        status = next((n for n in given if isinstance(n, int) and 300 <= n < 600), None)
        codes = " ".join(str(value).lower() for key, value in fields if key in _CODE_KEYS)
        delays = (parse_retry_after(str(value).removesuffix("s")) for key, value in fields if key == "retryDelay")
        said = next((str(value) for key, value in fields if key == "message"), "")
        message = str(error) if said[:20] in str(error) else f"{error}: {said}"
        return cls(error, status, codes, next(delays, _retry_after(error)), message)

    @property
    def lacks_credit(self) -> bool:
        # Google has one code for a rate limit and an empty account, but only the first comes with a wait.
        is_said = self.status == 429 and self.wait is None and _SPENT.search(self.message)
        return bool(self.status == 402 or _NO_CREDIT.search(self.codes) or is_said)

    @property
    def is_wrong_key(self) -> bool:
        return self.status == 401 or (self.status in REFUSALS and bool(_WRONG_KEY.search(self.codes)))

    @property
    def is_refusal(self) -> bool:
        """Whether the server rejected the request, for a cause other than a wrong key or a lack of credit."""
        return self.status in REFUSALS and not (self.lacks_credit or self.is_wrong_key)

    @property
    def is_too_long(self) -> bool:
        """Whether the error seems to say that the prompt exceeds the model's context window."""
        return self.status == 413 or bool(_TOO_LONG.search(f"{self.codes} {self.message}"))

    def is_a(self, *names: str) -> bool:
        return is_a(self.error, *names)


def is_a(error: BaseException | None, *names: str) -> bool:
    """Return whether the error or a cause of it has one of these class names. The classes may not be installed."""
    return any(kind.__name__ in names for cause in _causes(error) for kind in type(cause).__mro__)


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__ or error.__context__


def _reply(error: BaseException) -> Any:
    return getattr(error, "response", None)


def _body(error: BaseException) -> object:
    """Return the response body of an error: OpenAI's or Anthropic's `body`, Google's `details`, or its argument."""
    body = getattr(error, "body", None) or getattr(error, "details", None) or next(iter(error.args), None)
    with suppress(ValueError, RecursionError):
        return json.loads(body) if isinstance(body, str) else body
    return None


def _fields(body: object, depth: int = 6) -> Iterator[tuple[str, object]]:
    parts = body.items() if isinstance(body, dict) else enumerate(body) if isinstance(body, list) else ()
    for key, value in parts if depth else ():
        yield from _fields(value, depth - 1) if isinstance(value, dict | list) else [(str(key), value)]


def _retry_after(error: BaseException) -> float | None:
    every = (getattr(_reply(cause), "headers", None) for cause in _causes(error))
    given = next((headers["retry-after"] for headers in every if headers and "retry-after" in headers), "")
    return parse_retry_after(given)
