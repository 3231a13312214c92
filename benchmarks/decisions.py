"""The default model against plain transformers: the time of a decision, and whether the answers agree.

    python -m benchmarks.decisions [DATA]

The prompts are those of the last two days, after 25 that fill the memory. DATA is a dataset with five
companies. The invented one, which is the default, repeats itself, so its replies are easier to guess. The plain model
writes under the same grammar, a token at a time, in float32.
"""

import json
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import llguidance
import llguidance.hf
import numpy as np
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from benchmarks.instant import InstantModel, run_instantly
from benchmarks.workload import write_market
from memtrader.agent.decision import ACTION_KEY
from memtrader.llm.backend import Generation, Reply, Scoring
from memtrader.llm.backends import open_backend
from memtrader.llm.backends.chat_tokens import ChatTokens
from memtrader.llm.backends.local_model import JSON_STYLE
from memtrader.llm.config import LlmConfig
from memtrader.llm.providers import split_model
from memtrader.market.dataset import Dataset
from memtrader.text.classify import Prior

TICKERS, WARMUP, DAYS, LABELS = 5, 25, 2, 40
CONFIG = LlmConfig(device="cpu")


class Recorder(InstantModel):
    def __init__(self) -> None:
        self.decisions: list[Generation] = []
        self.labels: list[Scoring] = []

    def generate(self, requests: Sequence[Generation]) -> Iterator[Reply]:
        self.decisions += [request for request in requests if request.schema]
        return super().generate(requests)

    def score(self, requests: Sequence[Scoring]) -> Iterator[Reply]:
        self.labels += requests
        return super().score(requests)


class Plain:
    def __init__(self) -> None:
        name = split_model(CONFIG.model)[1]
        self._tokenizer = AutoTokenizer.from_pretrained(name)
        self._model = AutoModelForCausalLM.from_pretrained(name, dtype="float32")
        self._tokens = ChatTokens(name, self._tokenizer)
        self._vocabulary = llguidance.hf.from_tokenizer(self._tokenizer)

    def generate(self, requests: Sequence[Generation]) -> Iterator[Reply]:
        return map(self._write, requests)

    @torch.inference_mode()
    def score(self, requests: Sequence[Scoring]) -> Iterator[Reply]:
        for request in requests:
            lead, endings = self._tokens.of_continuations(request)
            logits = self._model(torch.tensor([self._tokens.of_prompt(request.prompt) + lead])).logits[0, -1]
            yield Reply(log_probabilities=tuple(float(logits.log_softmax(-1)[token]) for (token,) in endings))

    def _write(self, request: Generation) -> Reply:
        prompt = torch.tensor([self._tokens.of_prompt(request.prompt)])
        grammar = llguidance.LLMatcher.grammar_from_json_schema(json.dumps(request.schema), defaults=JSON_STYLE)
        matcher = llguidance.LLMatcher(self._vocabulary, grammar)

        def allowed(ids: torch.Tensor, logits: torch.Tensor) -> torch.Tensor:
            if ids.shape != prompt.shape:
                matcher.consume_token(int(ids[0, -1]))
            bits = np.unpackbits(np.frombuffer(matcher.compute_bitmask(), dtype=np.uint8), bitorder="little")
            return logits.masked_fill(torch.from_numpy(bits[: logits.shape[1]] == 0), -torch.inf)

        options = {"logits_processor": [allowed], "max_new_tokens": CONFIG.max_output_tokens, "do_sample": False}
        written = self._model.generate(prompt, attention_mask=torch.ones_like(prompt), **options)[0, prompt.shape[1] :]
        return Reply(self._tokenizer.decode(written, skip_special_tokens=True), output_tokens=len(written) - 1)


def timed(ask: Callable[[Sequence], Iterable[Reply]], requests: Sequence, size: int) -> tuple[list[Reply], float]:
    """Return the replies, and the mean seconds that each took."""
    began = time.perf_counter()
    replies = [reply for start in range(0, len(requests), size) for reply in ask(requests[start : start + size])]
    return replies, (time.perf_counter() - began) / len(requests)


def calibrated(replies: Sequence[Reply]) -> np.ndarray:
    prior = Prior.from_scores([reply.log_probabilities for reply in replies])
    return np.array([prior.correct(reply.log_probabilities) for reply in replies])


def main(given: Path | None = None) -> None:
    with TemporaryDirectory() as name:
        data, asked = given or write_market(Path(name, "data"), TICKERS, WARMUP + DAYS), Recorder()
        dataset = Dataset(data)
        days = [bar.day for bar in dataset.bars(dataset.companies[0])][-WARMUP - DAYS :]
        settings = {"agent.preset": "classic", "agent.mode": "generate", "run.start": days[0]}
        run_instantly(data, Path(name, "run"), backend=asked, settings=settings)
    by_day, texts = asked.decisions[-DAYS * TICKERS :], asked.labels[-LABELS:]
    by_ticker = [request for n in range(TICKERS) for request in by_day[n::TICKERS]]
    plain, ours = Plain(), open_backend(CONFIG)
    for model in (plain, ours):  # Loads the weights, and lets torch choose its kernels.
        list(model.generate(asked.decisions[:1]))

    replies, slow = timed(plain.generate, by_day, 1)
    expected = {request.prompt: reply.text for request, reply in zip(by_day, replies, strict=True)}
    print(f"plain: {slow:.1f} s a decision, {np.mean([r.output_tokens for r in replies]):.0f} tokens written")
    for label, requests, size in (("one ticker", by_ticker, 1), ("five tickers", by_day, TICKERS)):
        replies, fast = timed(ours.generate, requests, size)
        pairs = [(expected[request.prompt], reply.text) for request, reply in zip(requests, replies, strict=True)]
        actions = sum(json.loads(one)[ACTION_KEY] == json.loads(other)[ACTION_KEY] for one, other in pairs)
        read, written = np.mean([(reply.prompt_tokens, reply.output_tokens) for reply in replies], axis=0)
        print(
            f"{label}: {fast:.1f} s, {slow / fast:.2f} times as fast, {read:.0f} tokens read and {written:.0f} written;"
            f" of {len(pairs)}, {actions} have the same action and {sum(a == b for a, b in pairs)} the same text"
        )
    _, reading = timed(ours.score, [Scoring(request.prompt, ("{",)) for request in by_ticker[:TICKERS]], 1)
    print(f"reading a prompt: {reading:.1f} s")

    (exact, slow), (found, fast) = (timed(model.score, texts, 1) for model in (plain, ours))
    same = (calibrated(exact).argmax(1) == calibrated(found).argmax(1)).sum()
    print(
        f"sentiment: {fast:.2f} s a label, {slow / fast:.1f} times as fast; {same} of {len(texts)} are the same, and no"
        f" probability is off by over {abs(calibrated(exact) - calibrated(found)).max():.0e}"
    )


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
