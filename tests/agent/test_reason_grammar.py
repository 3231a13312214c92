import json
import re

import llguidance
import pytest
from hypothesis import given
from hypothesis import strategies as st

from memtrader.agent.reason_grammar import reason_pattern
from memtrader.memory.layers import Layer, Memory
from memtrader.rules import Action


def memory(text, layer=Layer.SHORT, kind="news"):
    return Memory(1, layer, kind, text, None, 0, 50, 0, None)


CITED = [
    memory("ACME Cuts Forecast To $4.5B (Again)"),
    memory(
        "Situation: Storm. Then the stock fell 2.1%, so sell was the right call. I chose buy (Oil).",
        Layer.REFLECTION,
        "reflection",
    ),
]
ALSO = ". Also, on an earlier day the stock fell 2.1% after a storm"
REASON = f"Sell, because the news says Acme cuts its forecast to $4.5B{ALSO}."


def test_a_reason_may_reword_its_memories():
    assert re.search(reason_pattern(Action.SELL, CITED), REASON)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("$4.5B", "$445B"),
        ("cuts", "raises"),
        ("$4.5B", "2.1%"),
        ("a storm", "oil"),
        ("Sell", "Buy"),
        (ALSO, ""),
        ("storm", "storm after a storm"),
        (" storm", ""),
    ],
)
def test_a_reason_may_not_bring_in_anything_else_or_skip_a_memory(old, new):
    assert not re.search(reason_pattern(Action.SELL, CITED), REASON.replace(old, new))


@given(st.text(max_size=60) | st.text("a1$€.,'\u2019&/-%|()[]\\é語 ", max_size=60))
def test_any_memory_makes_a_grammar_that_llguidance_accepts(text):
    schema = {"type": "string", "pattern": reason_pattern(Action.BUY, [memory(text)])}
    grammar = llguidance.LLMatcher.grammar_from_json_schema(json.dumps(schema))
    assert llguidance.LLMatcher.validate_grammar(grammar) == ""
