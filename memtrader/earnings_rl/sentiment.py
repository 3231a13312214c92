"""The static sentiment baseline, which buys on a positive sentence and sells on a negative one."""

from collections.abc import Sequence

from memtrader.earnings_rl.prepared import PreparedCall
from memtrader.errors import ConfigError, ModelError
from memtrader.llm.hub import model_file
from memtrader.llm.providers import ENCODER, open_backend
from memtrader.llm.session import ModelSession
from memtrader.rules import Action
from memtrader.text.classify import SENTIMENT, Classifier
from memtrader.text.items import Item
from memtrader.text.tasks import task_of_labels

FINBERT = "ProsusAI/finbert"
STAND_IN = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
SIDES = {"positive": Action.BUY, "negative": Action.SELL}


def default_model() -> tuple[str, list[str]]:
    """Return the default sentiment model and any warnings. A weaker model stands in if FinBERT is unavailable."""
    try:
        model_file(FINBERT, "config.json")
    except ModelError:
        warning = (
            f"{FINBERT} could not be downloaded, so sentiment is by a model that learned from film reviews and has no "
            "neutral label. --sentiment-model names another."
        )
        return f"{ENCODER}:{STAND_IN}", [warning]
    return f"{ENCODER}:{FINBERT}", []


def sentiment_actions(session: ModelSession, calls: Sequence[PreparedCall]) -> list[list[Action | None]]:
    """Return the baseline's action for each step of each call, or None for a sentence that the model did not label."""
    task = SENTIMENT
    if session.client().is_encoder:
        labels = open_backend(session.llm).identity()["labels"].split("\n")
        if not SIDES.keys() <= set(map(str.casefold, labels)):
            raise ConfigError(
                f"{session.llm.model} has the labels {', '.join(labels[:6])}, and not positive and negative."
            )
        task = task_of_labels(labels)
    classifier = Classifier(session.client(), session.templates, task)
    items = [Item(step.text) for call in calls for step in call.steps]
    answers = session.ask_all("sentiment", items, classifier.read)
    actions = (SIDES.get(answer.value.label.casefold(), Action.HOLD) if answer.value else None for answer in answers)
    return [[next(actions) for _ in call.steps] for call in calls]
