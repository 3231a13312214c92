"""Where a model's knowledge of the market ends, as a memorisation test found it."""

from collections.abc import Mapping
from datetime import date
from typing import Literal

from pydantic import BaseModel

from memtrader.llm.cache import Cache, content_key


class Knowledge(BaseModel):
    format: Literal[1] = 1
    until: date | None
    """The end of the last month that it may know. None where the test found no knowledge."""
    has_end: bool
    """False where its knowledge may go on past the months that were tested."""

    def keep(self, cache: Cache, identity: Mapping[str, str], is_fictional: bool) -> None:
        """For later runs of that model. A cache's entries never change, so each finding takes the next place."""
        place = len(_findings(cache, identity, is_fictional))
        cache.put(_key(identity, is_fictional, place), self.model_dump_json().encode())

    @classmethod
    def kept(cls, cache: Cache, identity: Mapping[str, str], is_fictional: bool) -> "Knowledge | None":
        """Of all that model's tests, the one that found the latest knowledge."""
        found = map(cls.model_validate_json, _findings(cache, identity, is_fictional))
        return max(found, key=lambda each: (each.until or date.min, each.has_end), default=None)


def _findings(cache: Cache, identity: Mapping[str, str], is_fictional: bool) -> list[bytes]:
    findings: list[bytes] = []
    while stored := cache.get(_key(identity, is_fictional, len(findings))):
        findings.append(stored)
    return findings


def _key(identity: Mapping[str, str], is_fictional: bool, place: int) -> str:
    model = {key: identity[key] for key in ("provider", "model", "revision") if key in identity} or identity
    return content_key(model, "knowledge", is_fictional, place)
