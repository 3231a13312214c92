"""Labels texts: by calibrated probabilities where the model gives them, and by its own pick elsewhere."""

from collections.abc import Sequence
from dataclasses import dataclass

from memtrader.llm.backend import Scoring
from memtrader.llm.client import Answer, Client, Exchange
from memtrader.prompts import Templates
from memtrader.text.calibration import Prior, likeliest


@dataclass(frozen=True)
class Task:
    name: str
    """Also the name of its template."""
    labels: tuple[str, ...]
    anchors: tuple[str, ...]
    """Fixed texts, equally many for each label, which show the model's lean. No text's label depends on another's."""


@dataclass(frozen=True)
class Reading:
    probabilities: dict[str, float]
    """Calibrated, by label."""
    exchanges: tuple[Exchange, ...]


SENTIMENT = Task(
    "sentiment",
    ("positive", "negative", "neutral"),
    (
        "Profit rose and the company raised its forecast.",
        "The company won a large contract.",
        "Profit fell and the company cut its forecast.",
        "The company lost its largest customer.",
        "The company will publish its results next month.",
        "The company is based in the capital and makes machine parts.",
    ),
)


def classify(client: Client, templates: Templates, task: Task, texts: Sequence[str]) -> list[Answer[str]]:
    if not client.has_probabilities:
        return client.choose(task.name, [templates.prompt(task.name, text=text) for text in texts], task.labels)
    return [
        Answer(likeliest(reading.probabilities), reading.exchanges)
        for reading in read_labels(client, templates, task, texts, task.name)
    ]


def read_labels(client: Client, templates: Templates, task: Task, texts: Sequence[str], purpose: str) -> list[Reading]:
    """The first reading also carries the anchors' exchanges, so that a journal holds all that the labels rest on."""

    def score(purpose: str, texts: Sequence[str]) -> list[Exchange]:
        return client.score(purpose, [Scoring(templates.prompt(task.name, text=text), task.labels) for text in texts])

    if not texts:
        return []
    anchors = score(f"{purpose} anchor", task.anchors)
    prior = Prior.from_scores([exchange.reply.log_probabilities for exchange in anchors])
    return [
        Reading(
            dict(zip(task.labels, prior.correct(exchange.reply.log_probabilities), strict=True)),
            (exchange,) if n else (*anchors, exchange),
        )
        for n, exchange in enumerate(score(purpose, texts))
    ]
