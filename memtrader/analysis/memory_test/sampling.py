"""A quick sample of the memory test for `models check`. The needed memory is handed to the model, with no market."""

import random
from collections.abc import Iterator

from memtrader.agent.agent import MemoryAgent
from memtrader.agent.briefing import Briefing
from memtrader.agent.context import Context, Link, Pattern
from memtrader.agent.link_reading import questions, read_links
from memtrader.agent.sample_briefings import sample_memory
from memtrader.analysis.replay.counterfactual import choose
from memtrader.market.episodes import twins, wordings
from memtrader.memory.layers import PATTERN, Layer
from memtrader.rules import Action
from memtrader.text.classify import Prior

PAIRS = 3
FEWEST_RIGHT = 5
"""How many of a layer's six decisions must be right. A model that ignores the memory gets three at most."""
AGES = {Layer.SHORT: 5, Layer.MIDDLE: 60, Layer.LONG: 150}
ROUTINE_NEWS = ("Acme repaints its offices", "Acme changes its caterer", "Acme reprints its catalogue")


def usable_layers(agent: MemoryAgent, prior: Prior | None) -> dict[str, bool]:
    """Tell for each layer whether the model takes the side that a memory from it implies."""
    usable = {}
    for layer in Layer:
        sides, briefings = zip(*(_patterns(agent) if layer is Layer.REFLECTION else _links(layer)), strict=True)
        fitted = [agent.decider.fit(briefing)[0] for briefing in briefings]
        if agent.setup.config.read_links:
            asked = [question for briefing in fitted for question in questions(briefing)]
            answers = iter(read_links(agent.models.client(), agent.models.templates, asked))
            fitted = [each.with_readings([next(answers).value for _ in each.context.links]) for each in fitted]
        choices = zip(choose(agent, fitted, prior), sides, strict=True)
        usable[layer.value] = sum(choice.action == Action.following(side) for choice, side in choices) >= FEWEST_RIGHT
    return usable


def _links(layer: Layer) -> Iterator[tuple[int, Briefing]]:
    for wording in wordings("usual")[layer][:PAIRS]:
        for episode in twins(layer, wording.model_copy(update={"updates": ()}), "Acme", AGES[layer], random.Random(0)):
            earlier = sample_memory(1, layer, episode.documents[0].kind, episode.needed, AGES[layer])
            today, link = (
                sample_memory(2, Layer.SHORT, "news", episode.today, 0),
                Link(source=2, earlier=[1], strength=2, need=2),
            )
            context = Context(today={2: None}, links=[link])
            yield episode.side, Briefing("ACME", "Acme", "seeking", 0, {}, (earlier, today), context)


def _patterns(agent: MemoryAgent) -> Iterator[tuple[int, Briefing]]:
    for news in ROUTINE_NEWS:
        for side in (1, -1):
            facts = {"news": news, "days": 8, "expected_return": side * 0.02, "expected_size": 0.02}
            text = " ".join(agent.models.templates.text("pattern", **facts, agreeing=7, mean=side * 0.02).split())
            pattern = Pattern.model_validate({"id": 1, "text": text, "source": 2, "evidence": [], **facts})
            recalled = (
                sample_memory(1, Layer.REFLECTION, PATTERN, text, 9),
                sample_memory(2, Layer.SHORT, "news", news, 0, "neutral"),
            )
            yield (
                side,
                Briefing("ACME", "Acme", "seeking", 0, {}, recalled, Context(today={2: None}, patterns=[pattern])),
            )
