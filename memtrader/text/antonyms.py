"""Finds words of direction in financial text, such as "rose", and gives their opposites, such as "fell"."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from memtrader.errors import DataError
from memtrader.tables.columns import Columns
from memtrader.tables.table import Table

BUILT_IN = Path(__file__).with_name("antonyms.csv")
_COLUMNS = Columns(
    {"upward": ("upward", "word"), "downward": ("downward", "antonym", "opposite")},
    needs=[[["upward"], ["downward"]]],
    lacking="columns upward and downward",
)
# "Up" and "down" give a direction in "was up" and "up 5%", but not in "set up" or "up to".
_BEFORE_A_MOVE = re.compile(
    r"\b(?:was|were|is|are|be|been|went|go|goes|going|moved|moves|stocks?|shares|sales|revenues?|earnings|futures|view"
    r"|(?:edg|inch|tick|trad|clos)(?:e?[sd]|ing)) (?:\w+ly )?$",
    re.IGNORECASE,
)
_AFTER_A_MOVE = re.compile(
    r" (?:[$€£]?\d|(?:by|from|about|nearly|almost|approximately|slightly|sharply|over|more than|roughly)\b"
    r"|to [$€£]?\d\S*(?: \w+)? from [$€£]?\d)",
    re.IGNORECASE,
)

# "Top" gives a direction in "sales top estimates", but not in "top analyst forecasts".
_BEFORE_AN_ESTIMATE = re.compile(
    r" (?!analyst )(?:[\w$.'&-]+,? ){0,4}(?:estimates?|expectations|forecasts|consensus|views)\b", re.IGNORECASE
)


class Antonyms:
    def __init__(self, pairs: Sequence[tuple[str, str]]) -> None:
        """Take (upward, downward) word pairs, the most important first.

        A word in several pairs takes its opposite from the first. A phrase paired with "" is an idiom that is never
        changed.
        """
        self._pairs = list(pairs)
        self._entries: dict[str, tuple[int, str, bool]] = {}
        for rank, (upward, downward) in enumerate(pairs):
            self._entries.setdefault(upward.lower(), (rank, downward, True))
            self._entries.setdefault(downward.lower(), (rank, upward, False))
        words = sorted(filter(None, self._entries), key=len, reverse=True)
        # A word with a hyphen, such as low-cost or step-up, has a meaning of its own.
        self._pattern = re.compile(rf"(?<![\w/-])(?:{'|'.join(map(re.escape, words))})(?![\w/-]|['\u2019]t)", re.I)

    @classmethod
    def load(cls, path: Path | None = None) -> "Antonyms":
        rows = (_COLUMNS.cells(*row) for row in Table(path or BUILT_IN, _COLUMNS))
        pairs = [(cells["upward"].text, cells["downward"].text) for cells in rows]
        if not any(map(all, pairs)):
            raise DataError(f"{path} has no pair of words.")
        return cls(pairs)

    def halves(self) -> tuple["Antonyms", "Antonyms"]:
        """Split the pairs into two sets that share no word and, judging by first letters, no word stem."""
        pairs, idioms = [pair for pair in self._pairs if all(pair)], [pair for pair in self._pairs if not all(pair)]
        families = list(dict.fromkeys(upward[:3].lower() for upward, _ in pairs))
        first = [pair for pair in pairs if families.index(pair[0][:3].lower()) % 2 == 0]
        taken = {word[:4].lower() for pair in first for word in pair}
        second = [pair for pair in pairs if taken.isdisjoint(word[:4].lower() for word in pair)]
        if not second:
            raise DataError("The antonyms are too few to keep some of them out of training.")
        return Antonyms([*first, *idioms]), Antonyms([*second, *idioms])

    def find(self, text: str) -> Iterator[re.Match[str]]:
        for match in self._pattern.finditer(text):
            word = match[0].lower()
            before, after = text[max(0, match.start() - 30) : match.start()], text[match.end() :]
            is_move = (_BEFORE_A_MOVE.search(before) and after[:4].lower() != " to ") or _AFTER_A_MOVE.match(after)
            if word in ("top", "tops", "topped", "topping") and not _BEFORE_AN_ESTIMATE.match(after):
                continue
            if word in self._entries and self._entries[word][1] and (is_move or word not in ("up", "down")):
                yield match

    def rank(self, word: str) -> int:
        return self._entries[word.lower()][0]

    def opposite(self, word: str) -> str:
        """Return the word's opposite, with the same capitalization as the word."""
        other = self._entries[word.lower()][1]
        if word.isupper() or word.islower():
            return other.upper() if word.isupper() else other.lower()
        capitals = 0 if word.istitle() else 1  # A count of 0 capitalizes every word.
        return re.sub(r"\b\w", lambda first: first[0].upper(), other, count=capitals)

    def is_upward(self, word: str) -> bool:
        return self._entries[word.lower()][2]

    def knows(self, word: str) -> bool:
        return bool(self._entries.get(word.lower(), (0, ""))[1])
