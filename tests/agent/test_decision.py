import json

import pytest

from memtrader.agent.decision import decision_schema, parse_decision
from memtrader.llm.replies import InvalidReplyError
from memtrader.memory.layers import Layer
from tests.models import decision

SHOWN = {Layer.SHORT: [12, 13], Layer.MIDDLE: [], Layer.LONG: [2], Layer.REFLECTION: []}
BUY = decision("buy", short=12)


@pytest.mark.parametrize(
    "reply",
    [
        BUY,
        f"<think>{decision('sell')}</think>{BUY}",
        f"{decision('sell')}</think>\n{BUY}",
        f"```json\n{BUY}\n```",
        f"Here is my {{answer}}: {BUY} Good luck.",
        decision("Buy", short="12"),
        decision("BUY", short=[12]),
    ],
)
def test_a_reply_is_stored_in_the_strict_form(reply):
    assert json.dumps(parse_decision(reply, SHOWN).to_dict()) == BUY


def test_a_hold_whose_reason_says_buy_is_a_hold():
    assert parse_decision(decision("hold", 'Analysts say "buy" </think>'), SHOWN).action == "hold"


@pytest.mark.parametrize(
    ("reply", "problem"),
    [
        ("buy", "no JSON object"),
        (BUY[:-5], "no JSON object"),
        (f"<think>{BUY}", "no JSON object"),
        (f"{BUY} or {decision('sell')}", "several different"),
        ('{"investment_decision": "buy"}', "lacks summary_reason"),
        (decision("strong buy"), "must be buy or sell or hold"),
        (decision(reason=" "), "must be a sentence"),
        (decision(short=99), "short_memory_index must be one of 12, 13, -1"),
        (decision(middle=12), "middle_memory_index must be one of -1"),
        (decision(short=[12, 13]), "short_memory_index"),
    ],
)
def test_an_invalid_reply_names_its_problem(reply, problem):
    with pytest.raises(InvalidReplyError, match=problem):
        parse_decision(reply, SHOWN)


def test_the_schema_lists_the_legal_ids():
    schema = decision_schema(SHOWN)
    assert schema["required"] == list(json.loads(BUY))
    assert [schema["properties"][f"{layer}_memory_index"]["enum"] for layer in Layer] == [
        [12, 13, -1],
        [-1],
        [2, -1],
        [-1],
    ]
