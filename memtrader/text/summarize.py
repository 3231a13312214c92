"""Summarizes a text of any length: each chunk first, then the chunks' summaries."""

from memtrader.llm.backend import Generation
from memtrader.llm.client import Answer, Client, Exchange
from memtrader.prompts import Templates, estimate_tokens
from memtrader.text.sentences import chunks, sentences

SUMMARY_TOKENS = 80


def summarize(client: Client, templates: Templates, text: str, subject: str, chunk_tokens: int) -> Answer[str]:
    """`subject` says what the text is, such as "an annual report of Acme"."""
    exchanges: list[Exchange] = []
    while True:
        prompts = [templates.prompt("summary", text=chunk, subject=subject) for chunk in chunks(text, chunk_tokens)]
        answers = client.write("summary", [Generation(prompt, brief_tokens=SUMMARY_TOKENS) for prompt in prompts])
        exchanges += [exchange for answer in answers for exchange in answer.exchanges]
        if problem := next((answer.problem for answer in answers if answer.problem), None):
            return Answer(None, tuple(exchanges), problem)
        summary = "\n".join(dict.fromkeys(map(finished_sentences, answers)))
        if estimate_tokens(summary) > 0.9 * estimate_tokens(text) and len(answers) > 1:
            return Answer(None, tuple(exchanges), "the summaries are no shorter than the text")
        if len(answers) == 1:
            return Answer(summary, tuple(exchanges))
        text = summary


def finished_sentences(answer: Answer[str]) -> str:
    """A written answer without repeated sentences, and without the one that the output limit broke off."""
    written = sentences(answer.value or "")
    if answer.exchanges[-1].reply.truncated:
        # A lone sentence stays, marked, but its last word may be half a number.
        written = written[:-1] or [written[0].rsplit(" ", 1)[0] + "..."]
    return " ".join(dict.fromkeys(written))
