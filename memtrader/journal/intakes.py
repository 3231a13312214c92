"""Stores what intake gave the agent on each day, and the vectors of the texts that did not become memories."""

import json
import zlib
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from pydantic import TypeAdapter

from memtrader.agent.intake_records import IntakeItem
from memtrader.errors import RunFolderError
from memtrader.journal.database import Journal, as_json
from memtrader.journal.vectors import packed, unpacked
from memtrader.llm.embeddings import Vector


class StoredIntake(NamedTuple):
    day: str | None
    ticker: str
    items: list[IntakeItem]
    vectors: dict[str, Vector]


def add_intake(
    journal: Journal, day: str | None, ticker: str, items: Sequence[IntakeItem], vectors: Mapping[str, Vector]
) -> None:
    written = zlib.compress((as_json({"items": items, "texts": list(vectors)}) or "").encode(), level=1)
    journal.insert("intakes", [(day, ticker, written, *packed(list(vectors.values())))])


def read_intakes(journal: Journal, only: str | None = None) -> Iterator[StoredIntake]:
    items = TypeAdapter(list[IntakeItem])
    for day, ticker, written, stored, bits in journal.rows(
        "SELECT * FROM intakes WHERE ticker = coalesce(?, ticker)", only
    ):
        try:
            fields = json.loads(zlib.decompress(written))
            vectors = list(unpacked(stored, bits).reshape(len(fields["texts"]), -1)) if stored else []
            by_text = dict(zip(fields["texts"], vectors, strict=True))
            yield StoredIntake(day, ticker, items.validate_python(fields["items"]), by_text)
        except (zlib.error, ValueError, LookupError, TypeError) as error:
            raise RunFolderError(f"The journal's record of {ticker}'s intake on {day} is damaged.") from error
