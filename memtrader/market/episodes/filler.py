"""Invents the ordinary sentences of an annual report or an earnings call, among which an episode's fact is buried."""

import random

REPORT_SENTENCES, CALL_SENTENCES = 240, 80
_SLOTS = {
    "area": ("domestic", "overseas", "retail", "wholesale", "services", "industrial", "consumer", "government"),
    "line": ("Revenue", "Operating income", "Gross profit", "Selling expense", "Research spending", "Interest expense"),
    "moved": ("rose", "fell", "increased", "decreased"),
    "cause": ("volume", "pricing", "product mix", "wages", "freight", "currency movements", "timing of orders"),
    "risk": (
        *("A cyberattack", "A recession", "The loss of key staff", "A change in tax law", "Severe weather"),
        *("A product recall", "New regulation", "A labour dispute", "Stronger competition", "An unfavourable verdict"),
    ),
    "harm": ("our reputation", "our margins", "demand for our products", "our access to credit", "our results"),
    "asset": ("goodwill", "inventory", "receivables", "leases", "pension assets", "property and equipment"),
    "abroad": ("Canada", "Germany", "Japan", "France", "Australia", "Ireland", "Spain", "Sweden"),
    "supply": ("steel", "packaging", "electricity", "resin", "paper", "fuel"),
}
_REPORT = (
    "{line} in our {area} business {moved} {percent}% to ${amount} million, mainly because of {cause}.",
    "{risk} could harm {harm}, particularly in our {area} business.",
    "We review the carrying value of {asset} each year, and whenever events suggest that it is too high.",
    "At the end of the year, {asset} of ${amount} million related to our {area} business.",
    "We have a sales office in {abroad}, which serves {area} customers and employs {amount} people.",
    "We buy {supply} from several vendors, and none of them accounts for more than {percent}% of our purchases.",
    "Our {area} customers usually order a few weeks ahead, and may cancel without a penalty.",
    "We compete with many firms for {area} customers, on price, quality and speed of delivery.",
    "Our subsidiary in {abroad} is subject to local rules on privacy, employment and the environment.",
    "The effect of {cause} on our {area} business was not material in either year.",
    "We are party to routine claims that concern our {area} business, and do not expect them to affect {harm}.",
    "The audit committee oversees how management accounts for {asset}.",
)
_CALL = (
    "{line} in the {area} business {moved} {percent}% in the quarter, and most of that was {cause}.",
    "We expect {cause} to remain a factor in the {area} business.",
    "That is a good question, and I would point to {cause} first.",
    "Our team in {abroad} did a fine job with {area} customers.",
    "We finished the quarter with ${amount} million of {asset}.",
    "We should spend about ${amount} million on {supply} next year.",
    "We are not seeing any change in how {area} customers behave.",
)


def report_sentences(rng: random.Random) -> list[str]:
    return _sentences(_REPORT, REPORT_SENTENCES, rng)


def call_sentences(rng: random.Random) -> list[str]:
    return _sentences(_CALL, CALL_SENTENCES, rng)


def _sentences(templates: tuple[str, ...], count: int, rng: random.Random) -> list[str]:
    def sentence() -> str:
        words = {slot: rng.choice(choices) for slot, choices in _SLOTS.items()}
        return rng.choice(templates).format(**words, percent=rng.randrange(1, 15), amount=rng.randrange(12, 950))

    return list(dict.fromkeys(sentence() for _ in range(count)))
