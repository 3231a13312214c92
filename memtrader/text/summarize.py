"""Summarizes a text of any length: each chunk first, then the chunks' summaries."""

import re
from collections.abc import Sequence

from memtrader.llm.backend import Generation, Reply
from memtrader.llm.client import Answer, Client, Exchange
from memtrader.llm.replies import without_thinking
from memtrader.prompts import Message, Prompt, Templates, estimate_tokens
from memtrader.text.sentences import chunks, sentences

SUMMARY_TOKENS = 80
HEADLINE_TOKENS = 36


def summarize(
    client: Client, templates: Templates, documents: Sequence[tuple[str, str]], chunk_tokens: int
) -> list[Answer[str]]:
    """Summarize documents, each given as its text and a description such as "annual report on Acme"."""
    texts = {n: text for n, (text, _) in enumerate(documents)}
    exchanges: dict[int, tuple[Exchange, ...]] = dict.fromkeys(texts, ())
    done: dict[int, Answer[str]] = {}
    while texts:
        pieces = [(n, chunk) for n, text in texts.items() for chunk in chunks(text, chunk_tokens)]
        prompts = [_prompt(client, templates, "summary", chunk, documents[n][1]) for n, chunk in pieces]
        written = client.write("summary", [Generation(prompt, brief_tokens=SUMMARY_TOKENS) for prompt in prompts])
        for n in list(texts):
            answers = [answer for (owner, _), answer in zip(pieces, written, strict=True) if owner == n]
            exchanges[n] += tuple(exchange for answer in answers for exchange in answer.exchanges)
            summary, problem = _joined(answers, texts.pop(n))
            if problem or len(answers) == 1:
                done[n] = Answer(None if problem else summary, exchanges[n], problem)
            else:
                texts[n] = summary
    return [done[n] for n in sorted(done)]


def headlines(
    client: Client, templates: Templates, documents: Sequence[tuple[str, str]], chunk_tokens: int
) -> list[Answer[str]]:
    """Write a headline for each document. A text longer than one chunk is summarized first."""
    long = [n for n, (text, _) in enumerate(documents) if len(chunks(text, chunk_tokens)) > 1]
    long = [] if client.is_summarizer else long  # A summarizer reads only the opening, as it did in training.
    sources = {n: Answer(text, ()) for n, (text, _) in enumerate(documents)}
    sources |= zip(long, summarize(client, templates, [documents[n] for n in long], chunk_tokens), strict=True)
    prompts = {n: _prompt(client, templates, "headline", each.value) for n, each in sources.items() if each.value}
    written = client.write("headline", [Generation(p, brief_tokens=HEADLINE_TOKENS) for p in prompts.values()])
    for n, answer in zip(prompts, written, strict=True):
        line = _first_line(answer.exchanges[-1].reply)
        problem = answer.problem or (None if line else "the reply is empty")
        sources[n] = Answer(line or None, sources[n].exchanges + answer.exchanges, problem)
    return list(sources.values())


def _prompt(client: Client, templates: Templates, name: str, text: str, subject: str = "") -> Prompt:
    return (Message("user", text),) if client.is_summarizer else templates.prompt(name, text=text, subject=subject)


def _first_line(reply: Reply) -> str:
    """Return the headline in a reply, without any "Headline:" prefix, quotes or Markdown around it."""
    bare = (
        re.sub(r"^[#*\s]*(?:headline|title)[*\s]*:", "", line, flags=re.I)
        for line in without_thinking(reply.text).splitlines()
    )
    lines = [line for line in (line.strip(' \t#*"') for line in bare) if line and not line.endswith(":")]
    if len(lines) == 1 and reply.truncated:  # Its last word may be half a number.
        return lines[0].rsplit(" ", 1)[0] + "..."
    return "".join(lines[:1])


def _joined(answers: Sequence[Answer[str]], text: str) -> tuple[str, str | None]:
    """Join the summaries of a text's chunks, and return the result together with any problem."""
    if problem := next((answer.problem for answer in answers if answer.problem), None):
        return "", problem
    summary = "\n".join(dict.fromkeys(map(finished_sentences, answers)))
    if len(answers) != 1 and estimate_tokens(summary) >= 0.9 * estimate_tokens(text):
        return "", "the summaries are no shorter than the text"
    return summary, None


def finished_sentences(answer: Answer[str]) -> str:
    """Return an answer's text without repeated sentences, or a last one that the output limit cut off."""
    written = sentences(answer.value or "")
    if answer.exchanges[-1].reply.truncated:
        # A lone sentence stays, marked, but its last word may be half a number.
        written = written[:-1] or [written[0].rsplit(" ", 1)[0] + "..."]
    return " ".join(dict.fromkeys(written))
