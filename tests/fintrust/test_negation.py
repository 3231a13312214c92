import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from memtrader.fintrust.negation import negated
from memtrader.text.antonyms import BUILT_IN, Antonyms

ANTONYMS = Antonyms.load()


@pytest.mark.parametrize(
    ("text", "opposite"),
    [
        ("Profit rose 5% to $1,200 million.", "Profit fell 5% to $1,200 million."),
        ("Acme Beats Estimates, RAISES Outlook", "Acme Misses Estimates, LOWERS Outlook"),
        ("We had higher losses.\n\nSales grew and costs fell.", "We had lower losses.\n\nSales shrank and costs rose."),
        ("It was an increase of 3%. A strong year.", "It was a decrease of 3%. A weak year."),
        ("Profit was $4, down from $5. Losses on loans rose.", "Profit was $5, up from $4. Losses on loans fell."),
        ("We made a profit. We expect sales to decline.", "We made a loss. We expect sales to gain."),
        ("Sales were up 4%", "Sales were down 4%"),
    ],
)
def test_negation_turns_the_direction_words_and_turns_back(text, opposite):
    assert (negated(text, ANTONYMS), negated(opposite, ANTONYMS)) == (opposite, text)


@pytest.mark.parametrize(
    "text",
    [
        "Good morning, and good question.",
        "We set up a low-cost unit for up to 5 years.",
        "We won't sell Rosemont.",
        "Top analyst forecasts for today",
        "Rates range from 3% to 5%.",
        "The plan runs from 2024 to 2026.",
        "Acme vs. Bolt: which to buy?",
        "Its ratio is 0.4, compared with its top 4 peers.",
        "Our rating desk plans to buy a printer.",
    ],
)
def test_negation_leaves_words_that_give_no_direction(text):
    assert negated(text, ANTONYMS) == text


@pytest.mark.parametrize(
    ("text", "opposite"),
    [
        ("Acme Q1 EPS $0.30 Misses $0.44 Estimate", "Acme Q1 EPS $0.44 Beats $0.30 Estimate"),
        (
            "EPS $(0.10) Beats $(0.25) Estimate, Sales $980M Miss $1.1B Estimate",
            "EPS $(0.25) Misses $(0.10) Estimate, Sales $1.1B Beat $980M Estimate",
        ),
        ("The stock rose from $5 to $7.", "The stock fell from $7 to $5."),
        ("Broker raises price target to $300 from $250", "Broker lowers price target to $250 from $300"),
        ("The margin went up to 12% from 9%.", "The margin went down to 9% from 12%."),
        ("Sales rose 25% to $50 million from $40 million.", "Sales fell 20% to $40 million from $50 million."),
        (
            "Output grew from 900 units in 2023 to 1,400 in 2024.",
            "Output shrank from 1,400 units in 2023 to 900 in 2024.",
        ),
        ("EPS was 52 cents vs. 47 cents expected.", "EPS was 47 cents vs. 52 cents expected."),
        (
            "The loss was $3 million, compared with $8 million a year earlier.",
            "The loss was $8 million, compared with $3 million a year earlier.",
        ),
        (
            "It made a profit of $2 million against a loss of $6 million.",
            "It made a loss of $6 million against a profit of $2 million.",
        ),
        (
            "It earned $2 on $9 billion, compared with $1 and $7 billion.",
            "It earned $1 on $7 billion, compared with $2 and $9 billion.",
        ),
        (
            "Acme Raises Guidance from $4.10-$4.30 to $4.50-$4.60",
            "Acme Lowers Guidance from $4.50-$4.60 to $4.10-$4.30",
        ),
        ("It raised its range to $10 to $12 from $8 to $9.", "It lowered its range to $8 to $9 from $10 to $12."),
        (
            "It sees 40 to 42 cents against an estimate of 50 cents.",
            "It sees 50 cents against an estimate of 40 to 42 cents.",
        ),
        ("Sales were $8 billion (+5.2% YoY).", "Sales were $8 billion (-5.2% YoY)."),
        ("Calls were 60% bullish versus 30% bearish.", "Calls were 60% bearish versus 30% bullish."),
        ("Broker Upgrades Acme to Buy from Hold", "Broker Downgrades Acme to Sell from Hold"),
        (
            "Broker Maintains Strong Buy on Acme, Raises Target to $90",
            "Broker Maintains Strong Sell on Acme, Lowers Target to $90",
        ),
        ("Broker Upgrades Acme to Overweight", "Broker Downgrades Acme to Underweight"),
        ("Acme Beats Earnings and Revenue Estimates", "Acme Misses Earnings and Revenue Estimates"),
        ("Acme Jumps To Record High After Strong Q2 Beat", "Acme Drops To Record Low After Weak Q2 Miss"),
        ("Acme Hikes Dividend On Better-Than-Expected Sales", "Acme Slashes Dividend On Worse-Than-Expected Sales"),
        ("Acme Gains As Market Dips", "Acme Declines As Market Pops"),
        ("Lower costs lifted profit.", "Higher costs trimmed profit."),
        ("The decline slowed.", "The decline accelerated."),
    ],
)
def test_figures_and_ratings_follow_the_turned_words_and_turn_back(text, opposite):
    assert (negated(text, ANTONYMS), negated(opposite, ANTONYMS)) == (opposite, text)


@pytest.mark.parametrize(
    ("text", "opposite"),
    [
        ("Acme Posts Q3 Loss, Tops Sales Estimates", "Acme Posts Q3 Profit, Misses Sales Estimates"),
        ("Acme Surpasses Forecasts", "Acme Falls Short Of Forecasts"),
        ("Shares surged 300% in a year.", "Shares plunged 75% in a year."),
        (
            "Acme Raises Guidance from $4 to $5 vs $4.60 Est; Names Chair",
            "Acme Lowers Guidance from $5 to $4; Names Chair",
        ),
        ("Sales grew 9% vs. 6% expected.", "Sales shrank 9%."),
        ("Acme grew sales by 9%, compared with 2% for its rivals.", "Acme shrank sales by 9%."),
        ("EPS rose to $3 from $2, beating the $2.50 estimate.", "EPS fell to $2 from $3, missing the estimate."),
        ("EPS was $3. That beat the estimate of $2.50.", "EPS was $3. That missed the estimate."),
        ("Its share fell to 20% from 24% in May and 30% a year ago.", "Its share rose to 24% from 20% in May."),
    ],
)
def test_what_has_no_exact_opposite_is_reworded_or_dropped(text, opposite):
    assert negated(text, ANTONYMS) == opposite


PIECES = [
    "rose",
    "beats",
    "loss",
    "of",
    "from",
    "to",
    "vs.",
    "and",
    "estimate",
    "by",
    "$0",
    "0%",
    "+150%",
    "$(1)",
    "2-3",
    "$4B",
    "2025",
    ",",
]


@given(st.lists(st.sampled_from(PIECES), max_size=15).map(" ".join))
def test_any_jumble_of_figures_is_negated_and_keeps_its_subject(text):
    assert negated(f"Acme {text}", ANTONYMS).startswith("Acme")


def test_no_word_of_the_built_in_list_is_both_upward_and_downward():
    pairs = pd.read_csv(BUILT_IN)
    assert len(pairs) > 200
    assert set(pairs["upward"]) & set(pairs["downward"]) == set()


@pytest.mark.parametrize("text", ["Turning to Slide 13.", "Trailing 12-month sales were $5.", "It opens this fall."])
def test_a_word_in_another_sense_is_not_turned(text):
    assert negated(text, Antonyms.load()) == text


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Sales rose by 25 % to EUR 5.0 mn from EUR 4.0 mn .", "Sales fell by 20 % to EUR 4.0 mn from EUR 5.0 mn ."),
        ("Sales were EUR21 .4 m , down from EUR22 .9 m .", "Sales were EUR22 .9 m , up from EUR21 .4 m ."),
        (
            "EBITDA was $9 million, compared to a loss of $2 million.",
            "EBITDA was a loss of $2 million, compared to $9 million.",
        ),
        (
            "Net profit was $9 million, up from a loss of $2 million.",
            "Net loss was $9 million, down from a profit of $2 million.",
        ),
        (
            "Loss was $9 million, compared to a profit of $2 million.",
            "Profit was $9 million, compared to a loss of $2 million.",
        ),
    ],
)
def test_spaced_figures_and_results_that_cross_zero_are_negated(text, expected):
    assert negated(text, Antonyms.load()) == expected
