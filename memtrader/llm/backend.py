"""What a backend is asked, and what it answers."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

from memtrader.prompts import Prompt, as_text

_RARE = ("cached_tokens", "cache_write_tokens", "refusal")


@dataclass(frozen=True)
class Generation:
    """Write the next message, as JSON that fits the schema if there is one."""

    prompt: Prompt
    schema: Mapping[str, Any] | None = None
    brief_tokens: int | None = None
    """Where a model that rambles may be stopped. A backend whose model thinks before it answers ignores this."""
    labels: tuple[str, ...] = ()
    """The values that the schema's one key may take. The reply gives their log-probabilities too, if it can."""

    @property
    def text(self) -> str:
        return as_text(self.prompt)


@dataclass(frozen=True)
class Scoring:
    """Give the log-probability of each continuation of a reply that starts with `prefix`.

    With an empty prompt, the continuations are scored as plain text.
    """

    prompt: Prompt
    continuations: tuple[str, ...]
    prefix: str = ""

    @property
    def text(self) -> str:
        return as_text(self.prompt) + self.prefix


@dataclass(frozen=True)
class Reply:
    """A backend's answer: its `text` or `log_probabilities`, whether it was `truncated`, and its tokens.

    The usage and the caps count `prompt_tokens` and `output_tokens`.
    """

    text: str = ""
    log_probabilities: tuple[float, ...] = ()
    truncated: bool = False
    prompt_tokens: int = 0
    output_tokens: int = 0
    notes: tuple[str, ...] = ()
    """Warnings about how it came about. They stay with it in the cache and the journal, so a replay gives them too."""
    cached_tokens: int = 0
    """Of the prompt's tokens, those that the provider read from its prefix cache."""
    cache_write_tokens: int = 0
    """Those that it wrote there."""
    refusal: str = ""
    """Why the provider would not answer this one request."""

    def stored(self) -> dict[str, Any]:
        """Most replies have none of the last three fields."""
        return {key: value for key, value in vars(self).items() if value or key not in _RARE}


class Backend(Protocol):
    """A model of your own, passed as `backend=`. The run's config records it as `python:ClassName`.

    It gets a day's requests as batches, from one thread, and is not retried. Yield each reply as you have it, so that
    it is cached even if a later one fails. Raise `ModelError` to stop the run cleanly.

    A request to `generate` has a `prompt` (messages with `role` and `content`) and a JSON `schema` or None.

    A backend may also have `score(requests)`, which makes `calibrated` the default mode. Those requests have `prompt`,
    `prefix` and `continuations`. Each reply holds the `log_probabilities` of the continuations, after an answer that
    starts with the prefix.
    """

    def identity(self) -> Mapping[str, str]:
        """Everything apart from the request that decides a reply. It is part of the cache key, and holds no secret."""

    def generate(self, requests: Sequence[Generation]) -> Iterable[Reply]: ...


@runtime_checkable
class ScoringBackend(Backend, Protocol):
    """A model that also gives probabilities, which calibration needs."""

    def score(self, requests: Sequence[Scoring]) -> Iterable[Reply]: ...
