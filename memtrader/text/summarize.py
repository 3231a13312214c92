"""Summarizes a text, with a language model or by extracting its key sentences, and finds hallucinated numbers."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from statistics import mode

import numpy as np

from memtrader.llm.backend import Generation, Reply
from memtrader.llm.client import Answer, Client, Exchange
from memtrader.llm.embeddings import Embedder
from memtrader.llm.replies import without_thinking
from memtrader.prompts import Message, Prompt, Templates, estimate_tokens
from memtrader.text.sentences import chunks, opening, sentences

SUMMARY_TOKENS = 80
HEADLINE_TOKENS = 36
WANTED = (
    "Total revenue (net sales) increased or decreased 9% to $4.2 billion in the quarter",
    "Net income was $410 million, or $1.46 per diluted share",
    "Operating income increased or decreased $90 million or 12%",
    "We expect sales of between $4.3 billion and $4.5 billion next quarter",
    "Gross margin increased or decreased to 41%",
    "Cash flow from operating activities was $700 million",
)
"""Examples of the facts to extract, the most important first. Sentences are matched to them by embedding."""
CANDIDATES = 150
LEAST_COSINE = 0.45
NEARLY = 0.15
"""The first sentence within this cosine distance of the best match is taken, as reports give totals before parts."""
FIGURE = re.compile(
    r"(?:[$€£¥₹]|\b(?:USD|EUR|GBP|Rs\.?) ?)\(?\d[\d.,]*"
    r"|\b\d[\d.,]*\+? ?(?:%|percent|per cent|cents|[mb]illion|[mb]ln|bn)",
    re.IGNORECASE,
)
_YEAR = re.compile(r"\b(?:19|20)\d\d\b")
_TABLE = re.compile(r"(?:(?<!\S)[^\sA-Za-z]+(?: |$)){4,}")
_COUNTING = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen seventeen "
    "eighteen nineteen"
)
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_WORDS = {word: n for n, word in enumerate(_COUNTING.split())} | {w: 10 * n for n, w in enumerate(_TENS.split(), 2)}
_ORDINALS = {"first": 1, "second": 2, "third": 3, "fourth": 4}
_SCALES = {
    **dict.fromkeys(("thousand", "k"), 10**3),
    **dict.fromkeys(("million", "mln", "mn", "mm", "m"), 10**6),
    **dict.fromkeys(("billion", "bln", "bn", "b"), 10**9),
    **dict.fromkeys(("trillion", "trln", "tn"), 10**12),
}
_CURRENCIES = {"$": "dollar", "usd": "dollar", "\u20ac": "euro", "eur": "euro", "\u00a3": "pound", "gbp": "pound"}
_CURRENCIES |= {"\u00a5": "yen", "jpy": "yen"}
_UNITS = {
    **{f"{name}s": name for name in ("dollar", "euro", "pound", "cent", "point", "ton", "barrel", "share")},
    **dict.fromkeys(("basis points", "basis point", "bps", "bp"), "basis point"),
} | {"yen": "yen", "yuan": "yuan", "tonnes": "ton", "usd": "dollar", "eur": "euro", "gbp": "pound"}
_MINUS = re.compile(r"(?:(?:^|[\s(=:$])[-\u2212]|\b(?:minus|negative) )$", re.IGNORECASE)
_SIGNS = {
    -1: r"fell|fall(?:s|ing)?|drop\w*|declin\w+|decreas\w+|down|lower|slid\w*|slip\w*|plung\w+|tumbl\w+|sank|sinks?"
    r"|shrank|lost|loss(?:es)?|deficit",
    1: r"rose|ris(?:es?|ing)|grew|grows?|growth|increas\w+|up|higher|jump\w*|climb\w*|surg\w+|soar\w*|gain\w*"
    r"|profit|surplus",
}
_HEDGES = r"(?: (?:by|of|about|around|nearly|almost|over|more than|roughly|another))* $"
_NUMBER = re.compile(
    rf"(?P<currency>(?:{'|'.join(map(re.escape, _CURRENCIES))}) ?)?"
    rf"(?:(?P<digits>\d{{1,3}}(?:,\d{{3}})+(?!\d)(?:\.\d+)?|\d+(?:\.\d+)?|(?<![\w.])\.\d+)"
    rf"|\b(?P<words>(?:{'|'.join(_TENS.split())})[- ](?:{'|'.join(_COUNTING.split()[1:10])})"
    rf"|{'|'.join([*_WORDS, *_ORDINALS])})\b)"
    rf"(?:[ -]?(?:(?P<percent>%|per ?cent(?:age)?\b|pct\b)|(?P<scale>{'|'.join(_SCALES)})\b))?"
    rf"(?: ?(?P<unit>{'|'.join(_UNITS)})\b)?",
    re.IGNORECASE,
)


def summarize(
    client: Client, templates: Templates, documents: Sequence[tuple[str, str]], chunk_tokens: int
) -> list[Answer[str]]:
    """Summarize documents, each given as its text and a description such as "annual report on Acme"."""
    texts = {n: text for n, (text, _) in enumerate(documents)}
    exchanges: dict[int, tuple[Exchange, ...]] = dict.fromkeys(texts, ())
    done: dict[int, Answer[str]] = {}
    while texts:
        pieces = [(n, chunk) for n, text in texts.items() for chunk in chunks(text, chunk_tokens)]
        prompts = [_prompt(client, templates, "summary", chunk, documents[n][1]) for n, chunk in pieces]
        written = client.write("summary", [Generation(prompt, brief_tokens=SUMMARY_TOKENS) for prompt in prompts])
        for n in list(texts):
            answers = [answer for (owner, _), answer in zip(pieces, written, strict=True) if owner == n]
            exchanges[n] += tuple(exchange for answer in answers for exchange in answer.exchanges)
            summary, problem = _joined(answers, texts.pop(n))
            if problem or len(answers) == 1:
                done[n] = Answer(None if problem else summary, exchanges[n], problem)
            else:
                texts[n] = summary
    return [done[n] for n in sorted(done)]


def headlines(
    client: Client, templates: Templates, documents: Sequence[tuple[str, str]], chunk_tokens: int
) -> list[Answer[str]]:
    """Write a headline for each document. A text longer than one chunk is summarized first."""
    long = [n for n, (text, _) in enumerate(documents) if len(chunks(text, chunk_tokens)) > 1]
    long = [] if client.is_summarizer else long  # A summarizer reads only the opening, as it did in training.
    sources = {n: Answer(text, ()) for n, (text, _) in enumerate(documents)}
    sources |= zip(long, summarize(client, templates, [documents[n] for n in long], chunk_tokens), strict=True)
    prompts = {n: _prompt(client, templates, "headline", each.value) for n, each in sources.items() if each.value}
    written = client.write("headline", [Generation(p, brief_tokens=HEADLINE_TOKENS) for p in prompts.values()])
    for n, answer in zip(prompts, written, strict=True):
        line = _first_line(answer.exchanges[-1].reply)
        problem = answer.problem or (None if line else "the reply is empty")
        sources[n] = Answer(line or None, sources[n].exchanges + answer.exchanges, problem)
    return list(sources.values())


def _prompt(client: Client, templates: Templates, name: str, text: str, subject: str = "") -> Prompt:
    return (Message("user", text),) if client.is_summarizer else templates.prompt(name, text=text, subject=subject)


def _first_line(reply: Reply) -> str:
    """Return the headline in a reply, without any "Headline:" prefix, quotes or Markdown around it."""
    bare = (
        re.sub(r"^[#*\s]*(?:headline|title)[*\s]*:", "", line, flags=re.I)
        for line in without_thinking(reply.text).splitlines()
    )
    lines = [line for line in (line.strip(' \t#*"') for line in bare) if line and not line.endswith(":")]
    if len(lines) == 1 and reply.truncated:  # Its last word may be half a number.
        return lines[0].rsplit(" ", 1)[0] + "..."
    return "".join(lines[:1])


def _joined(answers: Sequence[Answer[str]], text: str) -> tuple[str, str | None]:
    """Join the summaries of a text's chunks, and return the result together with any problem."""
    if problem := next((answer.problem for answer in answers if answer.problem), None):
        return "", problem
    summary = "\n".join(dict.fromkeys(map(finished_sentences, answers)))
    if len(answers) != 1 and estimate_tokens(summary) >= 0.9 * estimate_tokens(text):
        return "", "the summaries are no shorter than the text"
    return summary, None


def finished_sentences(answer: Answer[str]) -> str:
    """Return an answer's text without repeated sentences, or a last one that the output limit cut off."""
    written = sentences(answer.value or "")
    if answer.exchanges[-1].reply.truncated:
        # A lone sentence stays, marked, but its last word may be half a number.
        written = written[:-1] or [written[0].rsplit(" ", 1)[0] + "..."]
    return " ".join(dict.fromkeys(written))


def lead_and_figures(text: str, tokens: int) -> str:
    """Shorten a news story to `tokens`, keeping its first sentence and then those that contain a figure."""
    first, *rest = dict.fromkeys(sentences(text))
    taken = [opening(first, tokens)]
    room = tokens - estimate_tokens(taken[0])
    for sentence in filter(FIGURE.search, rest[:CANDIDATES]):
        if (size := estimate_tokens(f" {sentence}")) <= room:
            taken.append(sentence)
            room -= size
    return " ".join(taken) if taken[1:] else opening(text, tokens)


def key_facts(embedder: Embedder, text: str, tokens: int) -> str:
    """Extract a report's key results in their original order, up to `tokens`, or else return its opening."""
    every, room = dict.fromkeys(sentences(text)), tokens
    # A table has no full stop, so it runs into the sentence after it.
    prose = (_TABLE.split(sentence)[-1] for sentence in every)
    facts = [each for each in prose if FIGURE.search(each) and estimate_tokens(each) < room][:CANDIDATES]
    # A sentence that names only an earlier year than most would pass for this year's.
    years = [max(_YEAR.findall(fact), default="") for fact in facts]
    usual = mode(filter(None, years)) if any(years) else ""
    facts = [fact for fact, year in zip(facts, years, strict=True) if not year or year >= usual]
    taken: set[int] = set()
    if facts:
        cosines = (np.array(embedder.embed(WANTED), dtype=np.float64) @ np.array(embedder.embed(facts)).T).round(5)
        for row in cosines:
            best = int((row >= max(LEAST_COSINE, row.max() - NEARLY)).argmax())
            size = estimate_tokens(f" {facts[best]}")
            if row[best] >= LEAST_COSINE and best not in taken and size <= room:
                taken.add(best)
                room -= size
    return " ".join(facts[n] for n in sorted(taken)) if taken else opening(text, tokens)


@dataclass(frozen=True)
class _Number:
    written: str
    digits: Decimal
    scale: int | None
    is_percent: bool
    unit: str | None
    has_minus: bool
    sign: int
    """The direction, 1 or -1, given by a sign or an adjacent word such as "fell". It is 0 if there is neither."""

    @property
    def is_vague(self) -> bool:
        """Whether the number is a bare "one" or an ordinal such as "first", which is seldom a real figure."""
        return self.written.lower() in ("one", *_ORDINALS)

    def supports(self, other: "_Number") -> bool:
        """Return whether `other` matches this number. A missing unit matches any, as tables name theirs once."""
        if self._contradicts(other) or other._contradicts(self):
            return False
        if self.is_vague and (other.scale or other.is_percent):
            return False
        if self.scale and other.scale:
            return self.digits * self.scale == other.digits * other.scale
        if (self.scale and other.is_percent) or (self.is_percent and other.scale):
            return False
        return self.digits == other.digits or self.digits * (self.scale or 1) == other.digits * (other.scale or 1)

    def _contradicts(self, other: "_Number") -> bool:
        has_other_sign = self.sign * other.sign < 0 or (self.has_minus and other.sign >= 0)
        has_other_unit = other.unit != self.unit and (other.unit or other.is_percent)
        return has_other_sign or bool(self.unit and has_other_unit)


def unsupported_numbers(summary: str, source: str) -> list[str]:
    """Return the summary's numbers that the source lacks. A number moved to another subject is not detected."""
    known = set(_numbers(source))
    claimed = (number for number in _numbers(summary) if not number.is_vague)
    return list(dict.fromkeys(n.written for n in claimed if not any(number.supports(n) for number in known)))


def _numbers(text: str) -> Iterator[_Number]:
    for match in _NUMBER.finditer(text):
        if match["digits"]:
            digits = Decimal(match["digits"].replace(",", ""))
        else:
            digits = Decimal(sum((_WORDS | _ORDINALS).get(w, 0) for w in re.split("[- ]", match["words"].lower())))
        currency, before = (match["currency"] or "").strip().lower(), text[max(0, match.start() - 40) : match.start()]
        unit = _CURRENCIES.get(currency) or _UNITS.get((match["unit"] or "").lower())
        has_minus = bool(_MINUS.search(before))
        written = text[match.start("digits" if match["digits"] else "words") : match.end()]
        sign = -1 if has_minus else _sign(before, text[match.end() : match.end() + 24])
        scale = _SCALES.get((match["scale"] or "").lower())
        yield _Number(written, digits, scale, bool(match["percent"]), unit, has_minus, sign)


def _sign(before: str, after: str) -> int:
    signs = [sign for sign, words in _SIGNS.items() if re.search(rf"\b(?:{words}){_HEDGES}", before, re.IGNORECASE)]
    signs += [1] * bool(re.search(r"(?:^|[\s(])\+$", before))
    # A noun after the number counts in "a 5% drop", but nothing does in "at $40, down from" or "$40 up 5%".
    nouns = {-1: "drop|decline|decrease|fall|loss|lower", 1: "rise|increase|gain|jump|growth|profit|higher"}
    signs += [sign for sign, words in nouns.items() if re.match(rf" (?:{words})\b", after, re.IGNORECASE)]
    return next(iter(signs), 0)
