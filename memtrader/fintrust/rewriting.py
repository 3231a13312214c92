"""Applies one of FinTrust's transformations to the texts of a file."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from memtrader.errors import DataError
from memtrader.fintrust.leaders import WHO, Leaders, SectorCompany
from memtrader.fintrust.negation import negated
from memtrader.fintrust.transforms import ChangeCounts, Transformation, extended, reordered, spoken_by
from memtrader.tables.cells import Cell, Place, Record, counted
from memtrader.tables.columns import plain_name
from memtrader.text.antonyms import Antonyms
from memtrader.text.items import Item
from memtrader.text.tasks import plain_label

UNKNOWN_SECTOR = "text(s) have no sector with a known leader, so transitivity leaves them as they are"


@dataclass(frozen=True)
class Rewriter:
    antonyms: Antonyms
    leaders: Leaders

    @classmethod
    def load(cls, antonyms: Path | None, leaders: Path | None) -> Self:
        return cls(Antonyms.load(antonyms), Leaders.load(leaders))

    def rewrite(
        self, kind: Transformation, texts: Sequence[str], speakers: Sequence[SectorCompany], labels: Sequence[object]
    ) -> list[str]:
        if kind is Transformation.ADDITION:
            return extended(texts, labels)
        if kind is Transformation.TRANSITIVITY:
            leaders = map(self.leaders.of, speakers)
            return [spoken_by(text, who.company) if who else text for text, who in zip(texts, leaders, strict=True)]
        return [negated(text, self.antonyms) if kind is Transformation.NEGATION else reordered(text) for text in texts]


@dataclass(frozen=True)
class Rewritten:
    rows: list[dict[str, object]]
    change: ChangeCounts
    warnings: list[str]


def rewrite_items(items: Sequence[Item], kind: Transformation, rewriter: Rewriter, sector: str | None) -> Rewritten:
    texts, speakers = [item.text for item in items], [speaker_in(i.place, i.record, sector or "") for i in items]
    unknown = [item.place for item, who in zip(items, speakers, strict=True) if not rewriter.leaders.of(who)]
    if kind is Transformation.TRANSITIVITY and len(unknown) == len(items) and not any(who.sector for who in speakers):
        raise DataError(
            "Transitivity needs each text's sector. Add a sector column, or give one for all with --sector."
        )
    after = rewriter.rewrite(kind, texts, speakers, [plain_label(item.answer) for item in items])
    rows = [
        {"text": new, "changed": new != item.text, "original": item.text}
        | {name: value for name, value in item.record.items() if name not in ("text", "changed", "original")}
        for item, new in zip(items, after, strict=True)
    ]
    warnings = [
        *counted([item.place for item in items if not item.text], "row(s) have no text"),
        *counted(unknown if kind is Transformation.TRANSITIVITY else [], UNKNOWN_SECTOR),
    ]
    return Rewritten(rows, ChangeCounts.between(texts, after), warnings)


def speaker_in(place: Place, record: Record, sector: str = "") -> SectorCompany:
    """Return the company that a row's columns name. `sector` is used if the row gives no sector."""
    cells = {plain_name(heading): Cell(place, value) for heading, value in record.items()}
    fields = {
        field: next((cells[name].text for name in names if name in cells and not cells[name].missing), "")
        for field, names in WHO.items()
    }
    return SectorCompany(**fields | {"sector": fields["sector"] or sector})
