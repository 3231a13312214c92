"""What a backend is asked, and what it answers."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

from memtrader.prompts import Prompt, as_text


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
    text: str = ""
    log_probabilities: tuple[float, ...] = ()
    truncated: bool = False
    prompt_tokens: int = 0
    output_tokens: int = 0
    notes: tuple[str, ...] = ()
    """Warnings about how it came about. They stay with it in the cache and the journal, so a replay gives them too."""


class Backend(Protocol):
    """A model. It answers a batch in order; yielding each reply lets the cache keep it if a later one fails."""

    def identity(self) -> Mapping[str, str]:
        """Everything apart from the request that decides a reply. It is part of the cache key, and holds no secret."""

    def generate(self, requests: Sequence[Generation]) -> Iterable[Reply]: ...


@runtime_checkable
class ScoringBackend(Backend, Protocol):
    """A model that also gives probabilities, which calibration needs."""

    def score(self, requests: Sequence[Scoring]) -> Iterable[Reply]: ...


def former_identity(backend: Backend) -> Mapping[str, str]:
    """That under which release 0.1 cached the backend's replies."""
    identity: Mapping[str, str] = getattr(backend, "former_identity", backend.identity)()
    return identity
