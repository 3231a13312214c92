"""Labels texts: by calibrated probabilities where the model gives them, and by its own pick elsewhere."""

from collections.abc import Sequence
from dataclasses import dataclass

from memtrader.llm.backend import Scoring
from memtrader.llm.client import Answer, Client, Exchange
from memtrader.prompts import Templates
from memtrader.text.calibration import Prior


@dataclass(frozen=True)
class Task:
    name: str
    """Also the name of its template."""
    labels: tuple[str, ...]
    anchors: tuple[str, ...]
    """Fixed texts, equally many for each label, which show the model's lean. No text's label depends on another's."""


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
    readings, exchanges = label_probabilities(client, templates, task, texts, task.name)
    return [
        Answer(max(reading, key=reading.__getitem__), (exchange,))
        for reading, exchange in zip(readings, exchanges, strict=True)
    ]


def label_probabilities(
    client: Client, templates: Templates, task: Task, texts: Sequence[str], purpose: str
) -> tuple[list[dict[str, float]], list[Exchange]]:
    """Each text's calibrated probabilities, and its exchange."""
    if not texts:
        return [], []
    requests = [Scoring(templates.prompt(task.name, text=text), task.labels) for text in (*texts, *task.anchors)]
    exchanges = client.score(purpose, requests)
    scores = [exchange.reply.log_probabilities for exchange in exchanges]
    prior = Prior.from_scores(scores[len(texts) :])
    readings = [dict(zip(task.labels, prior.correct(row), strict=True)) for row in scores[: len(texts)]]
    return readings, exchanges[: len(texts)]
