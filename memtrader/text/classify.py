"""Labels texts: by calibrated probabilities where the model gives them, and by its own pick elsewhere."""

from collections.abc import Sequence
from dataclasses import dataclass

from memtrader.llm.client import Answer, Client, Pick
from memtrader.prompts import Templates
from memtrader.text.calibration import Prior, likeliest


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
    return [
        Answer(likeliest(reading.value) if reading.value else None, reading.exchanges, reading.problem)
        for reading in read_labels(client, templates, task, texts, task.name)
    ]


def read_labels(
    client: Client, templates: Templates, task: Task, texts: Sequence[str], purpose: str
) -> list[Answer[dict[str, float]]]:
    """Each label's calibrated probability. Where the model gives none, its own pick has 1 and the others 0.

    The first reading also carries the anchors' exchanges, so that a journal holds all that the labels rest on.
    """

    def choose(purpose: str, texts: Sequence[str]) -> list[Answer[Pick]]:
        return client.choose(purpose, [templates.prompt(task.name, text=text) for text in texts], task.labels)

    answers = choose(purpose, texts)
    anchors = choose(f"{purpose} anchor", task.anchors) if any(map(_scores, answers)) else []
    prior = Prior.from_scores(list(map(_scores, anchors))) if anchors and all(map(_scores, anchors)) else None

    def probabilities(pick: Pick) -> dict[str, float]:
        if prior and pick.scores:
            return dict(zip(task.labels, prior.correct(pick.scores), strict=True))
        return {label: float(label == pick.label) for label in task.labels}

    shared = tuple(exchange for anchor in anchors for exchange in anchor.exchanges)
    return [
        Answer(probabilities(a.value) if a.value else None, a.exchanges if n else (*shared, *a.exchanges), a.problem)
        for n, a in enumerate(answers)
    ]


def _scores(answer: Answer[Pick]) -> tuple[float, ...]:
    return answer.value.scores if answer.value else ()
