import re
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from memtrader.fintrust.leaders import Leaders, SectorCompany
from memtrader.fintrust.negation import negated
from memtrader.fintrust.transforms import extended, reordered, spoken_by
from memtrader.text.antonyms import Antonyms
from tests.texts import json_lines, write_lines

ANTONYMS = Antonyms.load()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("In May, sales rose, to $1,200.50. No comma.", "to $1,200.50, sales rose, In May. No comma."),
        (
            "Acme, Inc. (of Oslo, Norway) paid on March 4, 2025, as planned",
            "as planned, Acme, Inc. (of Oslo, Norway) paid on March 4, 2025",
        ),
        ("It paid approx. EUR106 ,000, in the U.S.", "in the U.S., It paid approx. EUR106 ,000"),
        ("One, two\nthree, four!", "two, One\nfour, three!"),
    ],
)
def test_symmetry_reverses_the_pieces_of_each_sentence(text, expected):
    assert reordered(text) == expected


def test_addition_appends_the_next_text_with_the_same_label():
    texts = ["a", "b", "c", "", "e", "f"]
    assert extended(texts, [1, 0, 1, 1, 2, 1]) == ["a\nc", "b", "c\nf", "", "e", "f\na"]


def test_transitivity_puts_the_leader_for_we_and_our():
    text = "We think our tour, four hours, went well. We're sure. WE WIN."
    assert spoken_by(text, "Apple") == "Apple thinks Apple's tour, four hours, went well. Apple is sure. APPLE WINS."


@pytest.mark.parametrize(
    ("said", "meant"),
    [
        ("We are sure that we have grown.", "Acme is sure that Acme has grown."),
        ("We really don't worry, and we also carry less.", "Acme really doesn't worry, and Acme also carries less."),
        ("We saw that we increased it, so we will go.", "Acme saw that Acme increased it, so Acme will go."),
        ("We need to, as we design and build.", "Acme needs to, as Acme designs and builds."),
        ("How do we grow? Can we win? Were we late?", "How does Acme grow? Can Acme win? Was Acme late?"),
        ("We apply it where we focus or push.", "Acme applies it where Acme focuses or pushes."),
    ],
)
def test_the_verb_agrees_with_the_leader(said, meant):
    assert spoken_by(said, "Acme") == meant


def test_the_leader_itself_gets_the_runner_up():
    speakers = [
        ("information technology", "Acme", ""),
        ("Technology", "Apple Inc.", ""),
        ("", "", "aapl"),
        ("Magic", "", ""),
    ]
    found = [Leaders.load().of(SectorCompany(*speaker)) for speaker in speakers]
    assert [leader and leader.company for leader in found] == ["Apple", "Microsoft", "Microsoft", None]


PIECES = [
    "Sales",
    "rose",
    "FELL",
    "we",
    "Our",
    "an",
    "increase",
    "1,200",
    "$3.50",
    "7%",
    "iPhone",
    "NFLX",
    ",",
    ".",
    "\n",
]


@given(st.lists(st.sampled_from(PIECES), max_size=25).map(" ".join))
def test_numbers_and_names_come_through_every_transformation(text):
    def kept(text):
        return Counter(re.findall(r"\$?\d(?:[\d,.]*\d)?%?|iPhone|NFLX|Sales", text))

    for changed in (negated(text, ANTONYMS), reordered(text), spoken_by(text, "Apple")):
        assert kept(changed) == kept(text)


def test_the_command_gives_a_line_a_row_and_the_share_that_changed(cli):
    rows = [{"id": 1, "text": "Sales zoomed. Costs rose."}, {"id": 2, "text": ""}, {"id": 3, "text": "Hello."}]
    Path("mine.csv").write_text("Upward;Downward\nzoomed;sank\n")
    done = cli(
        "consistency",
        "transform",
        write_lines("a.jsonl", rows),
        "--kind",
        "negation",
        "--antonyms",
        "mine.csv",
        "--json",
    )
    assert [(line["id"], line["text"], line["changed"]) for line in json_lines(done.out)] == [
        (1, "Sales sank. Costs rose.", True),
        (2, "", False),
        (3, "Hello.", False),
    ]
    assert "Changed 1 of 3 text(s) (33%), and 33% of their 3 sentence(s)" in done.err
    assert "1 row(s) have no text" in done.err


def test_own_leaders_are_ranked_by_value_and_an_unknown_sector_is_counted(cli):
    Path("mine.csv").write_text("Symbol,Name,Sector,Market Cap\nA,Acme,Tools,5e9\nB,Bolt,Tools,1.2e10\n")
    Path("a.csv").write_text("text,ticker,sector\nWe won,A,\nWe won,B,Tools\nWe won,C,Toys\n")
    done = cli("consistency", "transform", "a.csv", "--kind", "transitivity", "--leaders", "mine.csv")
    assert done.out.splitlines() == ["Bolt won", "Acme won", "We won"]
    assert "1 text(s) have no sector with a known leader" in done.err


@pytest.mark.parametrize(
    ("kind", "message"), [("addition", "no label column"), ("transitivity", "--sector"), ("mirror", "one of negation")]
)
def test_a_transformation_says_what_it_needs(cli, kind, message):
    Path("a.txt").write_text("We won.\n")
    done = cli("consistency", "transform", "a.txt", "--kind", kind)
    assert (done.status, message in done.err, "true label" in done.err) == (2, True, kind == "addition")
