"""The reflections that the model writes: a post-mortem on a surprising outcome, and a review of many lessons."""

from collections.abc import Sequence
from dataclasses import replace

from memtrader.agent.lessons import Outcome
from memtrader.llm.backend import Generation
from memtrader.llm.client import Answer, Client
from memtrader.memory.layers import Memory
from memtrader.prompts import Templates
from memtrader.text.figures import unsupported_numbers
from memtrader.text.sentences import sentences
from memtrader.text.summarize import SUMMARY_TOKENS, finished_sentences

MOST_SENTENCES = 2


def write_post_mortems(
    client: Client, templates: Templates, surprises: Sequence[tuple[str, Outcome, Memory]]
) -> list[Answer[str]]:
    """Ask what the model misjudged. Each surprise has the company's name, the outcome, and the lesson that records it.

    A post-mortem with a number that its facts lack is asked for once more, and is then given up.
    """

    def request(n: int, unsupported: Sequence[str] = ()) -> Generation:
        name, outcome, lesson = surprises[n]
        decision = outcome.decision
        facts = {
            "documents": decision.leading,
            "linked": decision.linked,
            "action": decision.action.value,
            "reason": decision.reason,
        }
        prompt = templates.prompt("post_mortem", name=name, lesson=lesson.text, unsupported=unsupported, **facts)
        return Generation(prompt, brief_tokens=SUMMARY_TOKENS)

    def invented(n: int, answer: Answer[str]) -> list[str]:
        _, outcome, lesson = surprises[n]
        # The model's own reason is no source, since it may have invented a number itself.
        return unsupported_numbers(
            answer.value or "", " ".join([*outcome.decision.leading, *outcome.decision.linked, lesson.text])
        )

    def ask(requests: Sequence[Generation]) -> list[Answer[str]]:
        return list(map(_shortened, client.write("post-mortem", requests))) if requests else []

    answers = ask([request(n) for n in range(len(surprises))])
    faulty = {n: numbers for n, answer in enumerate(answers) if (numbers := invented(n, answer))}
    for n, second in zip(faulty, ask([request(*each) for each in faulty.items()]), strict=True):
        answers[n] = Answer(None if invented(n, second) else second.value, answers[n].exchanges + second.exchanges)
    return answers


def write_extended_reflections(
    client: Client, templates: Templates, reviews: Sequence[tuple[str, Sequence[Outcome]]]
) -> list[Answer[str]]:
    """Ask what the lessons have in common. Each review has the company's name and the outcomes to go over."""
    prompts = [templates.prompt("extended_reflection", name=n, lessons=[o.facts() for o in own]) for n, own in reviews]
    requests = [Generation(prompt, brief_tokens=SUMMARY_TOKENS) for prompt in prompts]
    answers = client.write("extended reflection", requests) if requests else []
    return [replace(answer, value=answer.value and finished_sentences(answer)) for answer in answers]


def _shortened(answer: Answer[str]) -> Answer[str]:
    return replace(answer, value=answer.value and " ".join(sentences(finished_sentences(answer))[:MOST_SENTENCES]))
