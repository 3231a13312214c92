"""The agent's consistency in words, for the terminal and the page."""

from collections.abc import Iterator
from difflib import SequenceMatcher
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from memtrader.runs.findings.consistency import AgentConsistency, Lapse, Share

HEADINGS = ("News", "Consistent (95%)", "Days tested", "Not tested", "Action's probability")
NOTES = [
    "Negated news should reverse a trade, and the other three should leave the action as it was. Lessons and returns "
    "are not negated, so an agent that rests on those scores low without contradicting itself.",
    "Addition appends the news of another day on which the stock went the same way, so it uses the true outcome.",
]


def share_in_words(share: "Share | None") -> str:
    return f"{share.value:.0%} ({share.low:.0%} to {share.high:.0%})" if share else "not tested"


def verdict(found: "AgentConsistency") -> Iterator[str]:
    if negation := found.scores["negation"].consistency:
        reversed_ = round(negation.value * negation.count)
        yield f"With its news negated, the agent reversed {reversed_} of {negation.count} trade(s)."
    if found.constant:
        yield "It is constant: it gave one action whatever it read, so its other scores mean nothing."
    if found.mean is not None:
        yield f"Its mean consistency on {found.days} sampled day(s) is {found.mean:.2f}. A constant trader has 0.75."


def rows(found: "AgentConsistency") -> Iterator[list[str]]:
    for kind, score in found.scores.items():
        untested = ", ".join(f"{n} {why}" for why, n in (("unchanged", score.unchanged), ("held", score.held)) if n)
        tested = str(score.consistency.count if score.consistency else 0) + f" ({score.failed} failed)" * bool(
            score.failed
        )
        shift = "" if score.mean_shift is None else f"{100 * score.mean_shift:+.1f} points"
        yield [kind.capitalize(), share_in_words(score.consistency), tested, untested, shift]


def lapse_in_words(lapse: "Lapse") -> str:
    words = f"it said {lapse.action}, and after {lapse.kind} {lapse.answer}, where {lapse.expected} would follow."
    if lapse.probability is None or lapse.new_probability is None:
        return words
    return (
        f"{words} The probability of {lapse.action} went from {lapse.probability:.0%} to {lapse.new_probability:.0%}."
    )


def differences(before: str, after: str) -> Iterator[tuple[str, str]]:
    """Runs of words, marked - if they went, + if they came, and with nothing if they stayed."""
    old, new = before.split(), after.split()
    for change, start, end, new_start, new_end in SequenceMatcher(None, old, new, autojunk=False).get_opcodes():
        runs = {"": old[start:end]} if change == "equal" else {"-": old[start:end], "+": new[new_start:new_end]}
        yield from ((mark, " ".join(words)) for mark, words in runs.items() if words)
