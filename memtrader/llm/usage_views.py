"""Formats a run's model calls, tokens and cost for display."""

import math

from memtrader.llm.meter import Usage


def usage_in_words(usage: Usage) -> str:
    words = f"{usage.calls:,} model call{'' if usage.calls == 1 else 's'}"
    if usage.calls:
        cached = f", {usage.cached_tokens:,} of them cached by the provider," if usage.cached_tokens else ""
        words += f" ({usage.prompt_tokens:,} prompt{cached} and {usage.output_tokens:,} output tokens)"
    return words if usage.cost is None else f"{words}, costing {money(usage.cost)}"


def usage_in_a_sentence(usage: Usage) -> str:
    if not usage.calls:
        return f"All {usage.cached_calls:,} of the run's replies came from the cache."
    return f"The run took {usage_in_words(usage)}. Another {usage.cached_calls:,} were cached, or repeats."


def money(amount: float) -> str:
    """Format an amount with at least two decimals and at least two significant digits."""
    return f"{amount:,.{max(2, 1 - math.floor(math.log10(amount))) if amount else 2}f}"
