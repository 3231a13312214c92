"""Collects the flaws in a file that deserve a warning but do not make the file unusable."""

from collections import Counter

from memtrader.tables.cells import Place


class Flaws:
    def __init__(self, keep_all: bool = False) -> None:
        """Keep only the first location of each kind of flaw, unless `keep_all` is set. A file may have millions."""
        self._keep_all = keep_all
        self._counts: Counter[str] = Counter()
        self.places: dict[str, list[Place]] = {}
        self.notes: list[str] = []

    def add(self, flaw: str, place: Place) -> None:
        """Record a flaw at `place`. The text of `flaw` follows a count in the warning: "row(s) have no close"."""
        self._counts[flaw] += 1
        if self._keep_all or flaw not in self.places:
            self.places.setdefault(flaw, []).append(place)

    def warnings(self) -> list[str]:
        return self.notes + [
            f"{first.path.name}: {self._counts[flaw]:,} {flaw} (first on {first.unit} {first.number})."
            for flaw, (first, *_) in self.places.items()
        ]
