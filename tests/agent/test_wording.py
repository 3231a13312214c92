from dataclasses import replace
from datetime import date

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from memtrader.agent.reflection import Outcome, Pending
from memtrader.agent.wording import wording
from memtrader.memory.layers import Layer, Memory
from memtrader.prompts import Templates
from memtrader.rules import Action


def lesson_of(situation, change, at_open=True):
    outcome = Outcome(Pending(date.min, Action.SELL, "Costs rose.", (), situation), change, at_open, 0.01)
    text = " ".join(Templates().text("reflection", **outcome.facts()).split())
    return Memory(1, Layer.REFLECTION, "reflection", text, None, 0, 50, 0, np.zeros(1), True, change, outcome.lesson())


@given(
    st.text("ab .,\n", min_size=1).map("A{}".format), st.sampled_from([0, 0.0004, -0.0005, 0.02, -0.3]), st.booleans()
)
def test_a_lessons_facts_give_the_words_that_the_release_cut_from_its_sentence(situation, change, at_open):
    memory = lesson_of(situation.strip(), change, at_open)
    assert wording(memory) == wording(replace(memory, lesson=None))


def test_a_headline_that_reads_like_a_lesson_is_not_cut():
    assert (
        wording(lesson_of("Why I chose Acme", 0.02)).gist == "Why I chose Acme. Then the stock rose 2.0% from the open"
    )
