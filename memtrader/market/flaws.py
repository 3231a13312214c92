"""What is doubtful in a file without making it unusable, gathered by kind."""

from collections import Counter

from memtrader.tables.cells import Place


class Flaws:
    def __init__(self, keep_all: bool = False) -> None:
        """A warning needs only the first place of each flaw, and a file may have a million."""
        self._keep_all = keep_all
        self._counts: Counter[str] = Counter()
        self.places: dict[str, list[Place]] = {}
        self.notes: list[str] = []

    def add(self, flaw: str, place: Place) -> None:
        """`flaw` completes "3 ...", as in "row(s) have no close"."""
        self._counts[flaw] += 1
        if self._keep_all or flaw not in self.places:
            self.places.setdefault(flaw, []).append(place)

    def warnings(self) -> list[str]:
        return self.notes + [
            f"{first.path.name}: {self._counts[flaw]:,} {flaw} (first on {first.unit} {first.number})."
            for flaw, (first, *_) in self.places.items()
        ]
