"""Finds the numbers in a sentence, and edits those that would contradict the sentence once it is negated."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

Edit = tuple[int, int, str]
"""An edit to a sentence: the start and end of a span, and the text that replaces it."""

_NUMBER = r"\d+(?:,\d{3})*(?: ?\.\d+)?"
"""The pattern of a number. It allows the space that tokenized text has before a decimal point."""
_UNIT = r" ?%|x\b|(?:[kmbt]|bn|mn)\b| (?:percent|per cent|cents?|thousand|[mb]illion|trillion|[mb]ln|bn|mn?)\b"
_ONE = rf"[+\u2212-]?(?:(?:US)?[$€£]|(?:USD|EUR|GBP) ?)?(?:\({_NUMBER}(?:{_UNIT})?\)|-?{_NUMBER})(?:{_UNIT})?"
_FIGURE = re.compile(rf"(?<![\w.$/-]){_ONE}(?: ?[\u2013-] ?{_ONE})?(?![\w/-]|[.,:]\d)", re.I)
_MONTH_OR_TOP = re.compile(
    r"\b(?:(?:jan|feb|apr|jun|jul|sep|oct|nov)[a-z]*|mar|march|may|aug|august|dec|december|top)\.? $", re.I
)
_ABOUT = r"(?:(?:an?|the|about|around|nearly|almost|over|roughly|approximately|just|only|more than|at least) )*"
_RESULT = r"(?:(?:net |operating )?(?:profit|loss) of )"
_SIGN = re.compile(r"(?:profit|loss)\b", re.I)
_ESTIMATE = r"(?:estimates?|est\b\.?|consensus|expect(?:ed|ations?)|forecasts?|average)"
_EARLIER = (
    r"(?:(?:in |for )?(?:a|the) (?:year|quarter|month)[ -](?:earlier|ago|before)(?: period| quarter)?"
    r"|yoy|y/y|previously|(?:in |for )?(?:the )?(?:same \w+ (?:of )?)?(?:last|prior|previous) (?:year|quarter|month)"
    r"|in \w+(?: \d{4})?)"
)
_LABEL = re.compile(
    rf"(?: (?:per|a) share)?(?: (?:analysts?'?|consensus|industry))?(?: {_ESTIMATE}| {_EARLIER})*", re.I
)
_WHOSE = re.compile(r" (?:for|at|in) (?:[^,;.]|\.(?!$))+", re.I)
_FROM = re.compile(rf",? from {_ABOUT}(?:(?:\w+ ){{1,3}}of )?$", re.I)
_RANGING = re.compile(rf"\brang\w+ from {_ABOUT}$", re.I)
_VERSUS = re.compile(
    rf",? ?\b(?:vs\.?|versus|compared (?:to|with)|against|(?:ahead|short) of) {_ABOUT}(?:[\w'\u2019.-]+ ){{0,4}}$", re.I
)
_BENCHMARK_OF = re.compile(rf"{_ESTIMATE}(?P<link>(?: of| for| at|:) {_ABOUT}{_RESULT}?)$", re.I)
_BENCHMARK_AFTER = re.compile(rf"(?: per share)?(?: [a-z']+){{0,2}}? {_ESTIMATE}", re.I)
_COMPARES = re.compile(
    r"\b(?:beat|miss|exceed|surpass|top[sp]?|trail|lag|above|below|than|short of|outpac|\w+perform)", re.I
)
_REVISES = re.compile(r"\b(?:revis|adjust[se]|chang|updat|narrow|widen|mov(?:e[sd]|ing)|went|sw[iu]ng)", re.I)
_AND = re.compile(rf"(?: [a-z]+){{0,2}},? and {_ABOUT}", re.I)
_BY = re.compile(rf" (?:shares |stock |(?:\w+ ){{0,2}}by )?{_ABOUT}", re.I)


@dataclass(frozen=True)
class Figure:
    """A number or a range in a sentence, with its sign, currency and unit."""

    start: int
    end: int
    text: str

    @property
    def kind(self) -> str:
        """The kind of quantity, such as a percentage, a currency or a count. Only figures of one kind are compared."""
        if re.search(r"%|per ?cent", self.text, re.I):
            return "percent"
        currency = re.search(r"[$€£]|usd|eur|gbp", self.text.lower().replace("cent", "$"))
        return (currency[0] if currency else "count") + (" in bulk" if self._scale > 1 else "")

    @property
    def size(self) -> float:
        return float(re.sub("[, ]", "", self._number)) * self._scale

    def resized(self, size: float) -> str:
        """Return the figure's text with its number replaced by `size`, written to the same number of decimals."""
        return self.text.replace(self._number, f"{size:.{len(self._number.partition('.')[2])}f}", 1)

    @property
    def _number(self) -> str:
        return str(re.findall(_NUMBER, self.text)[0])

    @property
    def _scale(self) -> float:
        unit = re.search(r"\d\)? ?(?!to)(th|[kmbtc])", self.text.lower())
        return {"c": 0.01, "k": 1e3, "th": 1e3, "m": 1e6, "b": 1e9, "t": 1e12}[unit[1]] if unit else 1


def figures_in(sentence: str) -> list[Figure]:
    """Return a sentence's figures, but not years, days or "top 5". "$5 to $6" is one range, except after "from"."""
    figures: list[Figure] = []
    for match in _FIGURE.finditer(sentence):
        start = match.start()
        is_label = match[0].isdigit() and _MONTH_OR_TOP.search(sentence[:start])
        if is_label or re.fullmatch(r"(?:19|20)\d\d(?:\W+\d+)?", match[0]):
            continue
        if figures and _is_range(sentence, figures, Figure(*match.span(), match[0])):
            start = figures.pop().start
        figures.append(Figure(start, match.end(), sentence[start : match.end()]))
    return figures


def reversed_comparisons(sentence: str, turned: Sequence[re.Match[str]]) -> list[Edit]:
    """Return edits that swap each figure with the one that it is compared with, as in "rose to $5 from $4".

    `turned` holds the direction words that are being replaced by their opposites. If a figure is compared with two
    others, only one can swap with it, so the second comparison is deleted.
    """
    figures = figures_in(sentence)
    changes = [figure for figure in figures if _is_change(sentence, figure, turned)]
    baselines = dict(_baselines(sentence, figures, turned))
    edits: list[Edit] = []
    swapped: set[Figure] = set()
    for baseline, removal in baselines.items():
        if baseline in changes:
            continue  # Its direction word is reversed instead, as in "against a 3% rise".
        subject = _subject(sentence, baseline, [figure for figure in figures if figure not in baselines])
        if subject and subject not in swapped and subject not in changes:
            swapped.add(subject)
            edits += _swap(sentence, subject, baseline)
            edits += _rebased([figure for figure in figures if figure.kind == "percent"], subject, baseline)
        elif subject or _is_benchmark(sentence, baseline):
            edits.append(removal)
    return edits


def reversed_changes(sentence: str, rises: Sequence[re.Match[str]]) -> Iterator[Edit]:
    """Yield edits that flip each signed change. Nothing falls by over 100%, so a rise of 300% becomes a fall of 75%."""
    for figure in figures_in(sentence):
        if figure.kind.startswith("count"):
            continue
        text = figure.text
        is_rise = (text[0] == "+" and figure.kind == "percent") or _is_change(sentence, figure, rises)
        if is_rise and figure.size >= 100 and len(re.findall(_NUMBER, text)) == 1:
            text = figure.resized(min(99, 100 * figure.size / (100 + figure.size)))
        text = re.sub(r"^[+\u2212-]", lambda sign: "-" if sign[0] == "+" else "+", text)
        if text != figure.text:
            yield figure.start, figure.end, text


def _is_range(sentence: str, earlier: list[Figure], high: Figure) -> bool:
    low = earlier[-1]
    before, between = sentence[: low.start].lower(), sentence[low.end : high.start].lower()
    if between == " and ":
        return before.endswith("between ")
    if between != " to " or low.kind.split()[0] not in ("count", high.kind.split()[0]) or before.endswith(" by "):
        return False
    follows_range = len(earlier) > 1 and " to " in earlier[-2].text
    return follows_range or not _FROM.search(before) or bool(_RANGING.search(before))


def _is_change(sentence: str, figure: Figure, words: Sequence[re.Match[str]]) -> bool:
    """Return whether the figure says how far something moved, as in "rose by 5%" and "a 5% rise"."""
    return figure.kind == "percent" and any(
        (
            word.end() < figure.start
            and _BY.fullmatch(sentence, word.end(), figure.start)
            and not _COMPARES.match(word[0])
        )
        or (word.start() == figure.end + 1 and not _COMPARES.match(word[0]) and not _is_benchmark(sentence, figure))
        for word in words
    )


def _is_benchmark(sentence: str, figure: Figure) -> bool:
    before = sentence[: figure.start]
    is_named = _BENCHMARK_OF.search(before) or _BENCHMARK_AFTER.match(sentence, figure.end)
    return bool(is_named and _COMPARES.search(before[-60:]) and not before.lower().endswith(" by "))


def _baselines(sentence: str, figures: list[Figure], turned: Sequence[re.Match[str]]) -> Iterator[tuple[Figure, Edit]]:
    """Yield each figure that another is compared with, such as $4 in "up from $4", and an edit that deletes it."""
    last_end = None
    for figure in figures:
        before = sentence[: figure.start]
        label = _LABEL.match(sentence, figure.end)
        end = label.end() if label else figure.end
        has_moved = any(word.start() < figure.start for word in turned) or _REVISES.search(before)
        if (link := _FROM.search(before)) and has_moved and not _RANGING.search(before):
            removal = link.start(), end, ""
        elif (link := _VERSUS.search(before)) and not re.search(r"[\d%] ", link[0]):
            whose = _WHOSE.match(sentence, end)
            removal = link.start(), whose.end() if whose else end, ""
        elif _is_benchmark(sentence, figure):
            link = _BENCHMARK_OF.search(before)
            removal = link.start("link") if link else figure.start - 1, figure.end, ""
        elif last_end and _AND.fullmatch(before, last_end) and _subject(sentence, figure, figures):
            removal = last_end, end, ""
        elif re.search(rf"\b(?:above|below|(?:er|worse) than) {_ABOUT}$", before, re.I) and has_moved:
            removal = figure.start, figure.end, figure.text
        else:
            last_end = None
            continue
        last_end = end
        yield figure, removal


def _subject(sentence: str, baseline: Figure, figures: list[Figure]) -> Figure | None:
    """Return the figure that is compared with the baseline: Y in "from X to Y", or else the nearest like one before."""
    if _FROM.search(sentence[: baseline.start]):
        following = next((figure for figure in figures if figure.start > baseline.start), None)
        if following and re.fullmatch(
            rf"(?:(?!and )[^,;]){{0,40}}? to {_ABOUT}{_RESULT}?", sentence[baseline.end : following.start], re.I
        ):
            return following if (following.kind == "percent") == (baseline.kind == "percent") else None
    alike = [figure for figure in figures if figure.start < baseline.start and figure.kind == baseline.kind]
    return alike[-1] if alike else None


def _swap(sentence: str, first: Figure, second: Figure) -> list[Edit]:
    """Return edits that swap two figures. "Profit of" and "loss of" act as signs, so they move with their figures."""
    results = [re.search(rf"{_RESULT}$", sentence[: figure.start], re.I) for figure in (first, second)]
    if results[1] and not results[0] and (crossing := _crossing(sentence, first, second)):
        return crossing
    one, other = (results[0].start(), results[1].start()) if results[0] and results[1] else (first.start, second.start)
    return [(one, first.end, sentence[other : second.end]), (other, second.end, sentence[one : first.end])]


def _crossing(sentence: str, first: Figure, second: Figure) -> list[Edit]:
    """Return edits that reverse a profit compared with a loss, where only the second figure has that word beside it."""
    *earlier, sign = _SIGN.finditer(sentence, 0, second.start)
    if name := next((word for word in reversed(earlier) if word.end() <= first.start), None):
        if name[0].lower() == sign[0].lower():
            return []
        return [(*name.span(), sign[0].title() if name[0].istitle() else sign[0]), (*sign.span(), name[0].lower())]
    if loss := re.search(r"\ban? (?:\w+ )?loss of $", sentence[: second.start], re.I):
        return [(first.start, first.end, sentence[loss.start() : second.end]), (loss.start(), second.end, first.text)]
    return []


def _rebased(percentages: list[Figure], subject: Figure, baseline: Figure) -> Iterator[Edit]:
    """Yield edits that recompute a percentage change after a swap: from 4 to 5 is 25%, but from 5 to 4 is 20%."""
    if subject.kind != "percent" and subject.size and baseline.size:
        gap = 100 * abs(subject.size - baseline.size)
        for figure in percentages:
            if abs(figure.size - gap / baseline.size) <= 0.6 and not figure.text.startswith(("+", "-")):
                yield figure.start, figure.end, figure.resized(gap / subject.size)
