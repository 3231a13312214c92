"""Finds the part of a briefing that a provider refuses, so that it does not cost every later decision too."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from memtrader.agent.briefing import Briefing
from memtrader.agent.deciding import DecisionResult
from memtrader.llm.client import Exchange


def decide_around_refusal(
    briefing: Briefing, refused: DecisionResult, decide: Callable[[Briefing], DecisionResult]
) -> tuple[Briefing, DecisionResult]:
    """The briefing without each part that is refused even alone, and the decision on that.

    Where no part is, as when the whole is too long or the company's very name is refused,
    the refusal stands.
    """
    exchanges: list[Exchange] = list(refused.answer.exchanges)

    def ask(parts: Sequence[object]) -> DecisionResult:
        exchanges.extend((result := decide(_with_only(briefing, parts))).answer.exchanges)
        return result

    def offenders(parts: Sequence[object]) -> list[object]:
        """Among parts that are refused together."""
        if len(parts) == 1:
            return list(parts)
        halves = (parts[: len(parts) // 2], parts[len(parts) // 2 :])
        return [part for half in halves if ask(half).answer.was_refused for part in offenders(half)]

    context = briefing.context
    every = [*briefing.recalled, *(context.market_news if context else ()), *(context.features if context else ())]
    found = offenders(every) if every and not ask([]).answer.was_refused else []
    kept = [part for part in every if not any(part is offender for offender in found)]
    result = ask(kept) if found else refused
    return _with_only(briefing, kept), replace(result, answer=replace(result.answer, exchanges=tuple(exchanges)))


def _with_only(briefing: Briefing, parts: Sequence[object]) -> Briefing:
    kept = set(map(id, parts))
    if context := briefing.context:
        lists = {
            name: [part for part in getattr(context, name) if id(part) in kept] for name in ("market_news", "features")
        }
        briefing = replace(briefing, context=context.model_copy(update=lists))
    return briefing.keeping(recalled for recalled in briefing.recalled if id(recalled) in kept)
