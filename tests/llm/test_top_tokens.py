from math import exp, log

import pytest

from memtrader.llm.backends.completion import label_scores
from tests.servers import token

ACTIONS = ("buy", "sell", "hold")
OPENING = [token('{"'), token("action"), token('":'), token(' "')]


def chances(tokens, labels=ACTIONS):
    return pytest.approx([exp(score) for score in label_scores(tokens, labels, "action")], abs=1e-8)


def listing(chosen, tops):
    return token(chosen, {text: log(chance) for text, chance in tops.items()})


def test_spellings_and_first_pieces_count_for_their_label():
    tops = {"Buy": 0.4, "buy": 0.1, "s": 0.2, "sell": 0.1, "hold": 0.05, "holding": 0.1, "The": 0.05}
    assert chances([*OPENING, listing("buy", tops), token('"}')]) == [0.5, 0.3, 0.05]


def test_a_label_missing_from_the_list_gets_half_of_the_least_listed():
    assert chances([*OPENING, listing("buy", {"buy": 0.7, "sell": 0.2, "The": 0.02})]) == [0.7, 0.2, 0.01]


def test_a_label_that_a_grammar_forced_from_below_the_list_still_leads():
    buy, sell, hold = label_scores([*OPENING, token("hold", {"The": -0.1, "I": -3.0})], ACTIONS, "action")
    assert hold > buy == sell


def test_masked_tokens_do_not_swamp_a_mean():
    tops = {"buy": 0.0, "sell": -9999.0, "!": float("-inf")}
    assert label_scores([*OPENING, token("buy", tops)], ACTIONS, "action") == pytest.approx((0, -20, -20))


def test_thinking_and_fences_before_the_object_are_passed_over():
    draft = [token("<think>"), *OPENING, token("sell"), token('"}</think>'), token("```json\n")]
    assert chances([*draft, *OPENING, listing("buy", {"buy": 0.6, "sell": 0.3, "hold": 0.1})]) == [0.6, 0.3, 0.1]


def test_a_token_may_hold_the_quote_as_well_as_the_label():
    tops = {' "buy': 0.5, ' "sell': 0.2, ' "hold"': 0.1, " null": 0.2}
    assert chances([*OPENING[:-1], listing(' "buy', tops)]) == [0.5, 0.2, 0.1]


def test_labels_that_begin_alike_are_told_apart_by_the_next_token():
    first, second = listing("ne", {"ne": 0.8, "pos": 0.2}), listing("ut", {"ut": 0.75, "g": 0.25})
    assert chances([*OPENING, first, second], ("positive", "negative", "neutral")) == [0.2, 0.2, 0.6]


def test_a_bare_label_is_read_too():
    assert chances([token("\n"), listing(" Sell", {" Sell": 0.6, " buy": 0.3, "Hold": 0.1})]) == [0.3, 0.6, 0.1]


@pytest.mark.parametrize("tokens", [[], [token("I"), token(" buy")], [*OPENING, token("buy", {})], OPENING])
def test_tokens_that_weigh_no_label_give_nothing(tokens):
    assert label_scores(tokens, ACTIONS, "action") == ()
