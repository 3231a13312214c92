"""Puts a decision's citations and reason together from what the briefing showed, with no further request."""

from memtrader.agent.briefing import Briefing
from memtrader.agent.decision import REASON_CHARACTERS, Decision
from memtrader.memory.bank import Recalled
from memtrader.memory.layers import PATTERN, Layer
from memtrader.prompts.loading import quoted
from memtrader.rules import Action
from memtrader.text.sentences import excerpt

QUOTED_CHARACTERS = 100


def supporting(briefing: Briefing, direction: int) -> list[Recalled]:
    """What points that way, the weightiest of each layer, in that order."""
    best: dict[Layer, Recalled] = {}
    for recalled in sorted(briefing.in_order, key=lambda recalled: -briefing.weight_of(recalled)):
        if direction and briefing.side_of(recalled) == direction:
            best.setdefault(recalled.memory.layer, recalled)
    return list(best.values())


def explained(briefing: Briefing, action: Action) -> Decision:
    """It says so when nothing that was shown accounts for the action."""
    grounds, opening = supporting(briefing, action.direction)[:2], action.value.capitalize()
    ups, downs = supporting(briefing, 1), supporting(briefing, -1)
    against = {Action.BUY: downs, Action.SELL: ups, Action.HOLD: []}[action]
    objection = f" Against it, {_clause(against[0])}" if against else ""
    if grounds:
        reason = f"{opening}, because {_clause(grounds[0])}"
        also = f" Also, {_clause(grounds[1])}" if grounds[1:] else ""
        # Beside a pattern, the news has no part in the balance.
        if grounds[0].memory.kind != PATTERN and len(reason + also + objection) <= REASON_CHARACTERS:
            reason += also
        else:
            grounds = grounds[:1]
    elif action is not Action.HOLD:
        reason = f"{opening}, by the model's own reading: no pattern and none of today's labels speaks for it."
    elif ups and downs:
        reason = "Hold, because today's evidence points both ways."
    elif ups or downs:
        reason = f"Hold, by the model's own reading, although {_clause((ups or downs)[0])}"
    else:
        reason = "Hold, because no news of the company reads as good or bad today, and no pattern applies."
    return Decision(action, reason + objection, {recalled.memory.layer: recalled.id for recalled in grounds})


def _clause(recalled: Recalled) -> str:
    memory = recalled.memory
    if memory.kind == PATTERN:
        return f"memory has a pattern. {memory.text}"
    what = "news" if memory.kind == "news" else memory.kind.replace("_", " ")
    return f"today's {what} reads as {memory.sentiment}: {quoted(excerpt(memory.text, QUOTED_CHARACTERS))}."
