"""Stores a model's knowledge cutoff, as measured by a memorisation test, for later runs to use."""

from collections.abc import Mapping
from datetime import date
from typing import Literal

from pydantic import BaseModel

from memtrader.llm.cache import Cache, content_key


class Knowledge(BaseModel):
    format: Literal[1] = 1
    until: date | None
    """The end of the last month of market data that the model may know, or None if the test found it knew none."""
    has_end: bool
    """Whether the test found a cutoff. If not, the model may also know months after those tested."""

    def keep(self, cache: Cache, identity: Mapping[str, str], is_fictional: bool) -> None:
        """Add this finding to the cache under the model's next free key, since cache entries never change."""
        place = len(_findings(cache, identity, is_fictional))
        cache.put(_key(identity, is_fictional, place), self.model_dump_json().encode())

    @classmethod
    def kept(cls, cache: Cache, identity: Mapping[str, str], is_fictional: bool) -> "Knowledge | None":
        """Return the model's cached finding with the latest cutoff, or None if the model was never tested."""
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
