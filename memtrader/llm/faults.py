"""What a server's error says, by its status and its codes, whichever library reports it."""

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
    """The reply's own or, where a gateway reports a fault with status 200, the one in its body."""
    codes: str
    """All the codes and types in the body, in lower case."""
    wait: float | None
    """The seconds that the server asks for."""
    message: str
    """With the body's own, which a library leaves out if the body has an unusual shape."""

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
        """It may be about this request's text, or its terms, or everything. Only other requests can tell."""
        return self.status in REFUSALS and not (self.lacks_credit or self.is_wrong_key)

    @property
    def is_too_long(self) -> bool:
        """Only for advice."""
        return self.status == 413 or bool(_TOO_LONG.search(f"{self.codes} {self.message}"))

    def is_a(self, *names: str) -> bool:
        return is_a(self.error, *names)


def is_a(error: BaseException | None, *names: str) -> bool:
    """By name, because each provider brings its own HTTP library, and most of them are not installed."""
    return any(kind.__name__ in names for cause in _causes(error) for kind in type(cause).__mro__)


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__ or error.__context__


def _reply(error: BaseException) -> Any:
    return getattr(error, "response", None)


def _body(error: BaseException) -> object:
    """OpenAI's and Anthropic's clients call it `body`, and Google's `details`. LangChain raises it as it is."""
    body = getattr(error, "body", None) or getattr(error, "details", None) or next(iter(error.args), None)
    with suppress(ValueError, RecursionError):
        return json.loads(body) if isinstance(body, str) else body
    return None


def _fields(body: object, depth: int = 6) -> Iterator[tuple[str, object]]:
    parts = body.items() if isinstance(body, dict) else enumerate(body) if isinstance(body, list) else ()
    for key, value in parts if depth else ():
        yield from _fields(value, depth - 1) if isinstance(value, dict | list) else [(str(key), value)]


def _retry_after(error: BaseException) -> float | None:
    """The header, which holds seconds or a date."""
    every = (getattr(_reply(cause), "headers", None) for cause in _causes(error))
    given = next((headers["retry-after"] for headers in every if headers and "retry-after" in headers), "")
    return parse_retry_after(given)
