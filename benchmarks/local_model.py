"""A run's own requests, answered by memtrader's local model, by plain transformers and by llama-server.

    python -m benchmarks.local_model RUN [--days N] [--dtype NAME] [--plain] [--llama SERVER GGUF]

RUN is a run of a local model. Its last days are asked again, after one more day that warms each engine's caches.
Times are CPU time. A decision or a label agrees if it is the same as in the first row, after the run's calibration.
"""

import argparse
import json
import socket
import subprocess
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import groupby
from pathlib import Path

import httpx
import llguidance
import llguidance.hf
import numpy as np
import psutil
import torch
from tenacity import Retrying, stop_after_delay, wait_fixed
from transformers import AutoModelForCausalLM, AutoTokenizer

from memtrader.journal.folder import RunFolder
from memtrader.llm.backend import Generation, Reply, Scoring
from memtrader.llm.backends import open_backend
from memtrader.llm.backends.chat_tokens import ChatTokens
from memtrader.llm.backends.local_model import JSON_STYLE
from memtrader.llm.providers import split_model
from memtrader.prompts import stored_prompt

LONGEST_REPLY = 300
PRIORS = {"action": "prior", "sentiment": "sentiment anchor"}


class Plain:
    """Reads each prompt whole, and writes under the same grammar with `generate`."""

    def __init__(self, name: str) -> None:
        self._tokenizer = AutoTokenizer.from_pretrained(name)
        self._model = AutoModelForCausalLM.from_pretrained(name, dtype="bfloat16")
        self._tokens, self._vocabulary = (
            ChatTokens(name, self._tokenizer),
            llguidance.hf.from_tokenizer(self._tokenizer),
        )

    @torch.inference_mode()
    def score(self, requests: Sequence[Scoring]) -> Iterator[Reply]:
        for request in requests:
            lead, endings = self._tokens.of_continuations(request)
            prompt = torch.tensor([self._tokens.of_prompt(request.prompt) + lead])
            chances = self._model(prompt, logits_to_keep=1).logits[0, -1].float().log_softmax(-1)
            yield Reply(log_probabilities=tuple(float(chances[ending[0]]) for ending in endings))

    def generate(self, requests: Sequence[Generation]) -> Iterator[Reply]:
        return map(self._write, requests)

    def _write(self, request: Generation) -> Reply:
        prompt = torch.tensor([self._tokens.of_prompt(request.prompt)])
        schema = json.dumps(request.schema or {})
        matcher = llguidance.LLMatcher(
            self._vocabulary, llguidance.LLMatcher.grammar_from_json_schema(schema, defaults=JSON_STYLE)
        )

        def allowed(ids: torch.Tensor, logits: torch.Tensor) -> torch.Tensor:
            if ids.shape != prompt.shape:
                matcher.consume_token(int(ids[0, -1]))
            bits = np.unpackbits(np.frombuffer(matcher.compute_bitmask(), dtype=np.uint8), bitorder="little")
            return logits.masked_fill(torch.from_numpy(bits[: logits.shape[1]] == 0), -torch.inf)

        options = {
            "logits_processor": [allowed] * bool(request.schema),
            "max_new_tokens": request.brief_tokens or LONGEST_REPLY,
            "do_sample": False,
        }
        written = self._model.generate(prompt, attention_mask=torch.ones_like(prompt), **options)[0, prompt.shape[1] :]
        return Reply(self._tokenizer.decode(written, skip_special_tokens=True))


class Llama:
    """Sends the same tokens to llama-server, with a slot for each kind of prompt so that its examples stay cached."""

    def __init__(self, name: str, client: httpx.Client) -> None:
        self._tokens, self._client = ChatTokens(name, AutoTokenizer.from_pretrained(name)), client
        self._slots = defaultdict[str, int](lambda: len(self._slots))

    def score(self, requests: Sequence[Scoring]) -> Iterator[Reply]:
        for request in requests:
            lead, endings = self._tokens.of_continuations(request)
            (first,) = self._ask(request, lead, n_predict=1, n_probs=200)["completion_probabilities"]
            chances = {each["id"]: each["logprob"] for each in first["top_logprobs"]}
            yield Reply(log_probabilities=tuple(chances.get(each[0], min(chances.values())) for each in endings))

    def generate(self, requests: Sequence[Generation]) -> Iterator[Reply]:
        for request in requests:
            grammar = {"json_schema": request.schema} if request.schema else {}
            yield Reply(self._ask(request, [], n_predict=request.brief_tokens or LONGEST_REPLY, **grammar)["content"])

    def _ask(self, request: Generation | Scoring, lead: list[int], **options: object) -> dict:
        prompt, slot = self._tokens.of_prompt(request.prompt) + lead, self._slots[request.prompt[0].content]
        body = {"prompt": prompt, "temperature": 0, "cache_prompt": True, "id_slot": slot % 8, **options}
        return self._client.post("/completion", json=body).raise_for_status().json()


@contextmanager
def llama_server(program: str, weights: str) -> Iterator[tuple[httpx.Client, psutil.Process]]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    options = ["--host", "127.0.0.1", "--port", port, "-t", str(torch.get_num_threads()), "-np", "8", "-c", "24576"]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([program, "-m", weights, *options], **quiet) as server:
        try:
            with httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=None, trust_env=False) as client:
                ready = Retrying(stop=stop_after_delay(120), wait=wait_fixed(0.5))
                ready(lambda: client.get("/health").raise_for_status())
                yield client, psutil.Process(server.pid)
        finally:
            server.terminate()


def read_batches(run: Path) -> tuple[object, list[tuple[str, str, list]]]:
    """Return the run's model settings, and the day, the purpose and the requests of each batch that its model got."""
    with RunFolder(run).journal() as journal:
        config = journal.manifest().config
        rows = journal.rows("SELECT date, purpose, request FROM exchanges ORDER BY date, purpose, id")
    batches = []
    for (day, purpose), group in groupby(rows, key=lambda row: tuple(row[:2])):
        if config.intake.model and purpose.startswith("sentiment"):
            continue
        asked = [json.loads(request) for request in dict.fromkeys(row["request"] for row in group)]
        requests = [
            Scoring(stored_prompt(each["prompt"]), tuple(each["continuations"]), each["prefix"])
            if "continuations" in each
            else Generation(stored_prompt(each["prompt"]), each["schema"], each["brief_tokens"])
            for each in asked
        ]
        batches.append((day, purpose, requests))
    return config, batches


def measure(engine, batches: list, days: int, clock=time.process_time) -> tuple[dict[str, float], dict[str, list]]:
    """Return the seconds for each purpose, and the replies."""
    dates = sorted({day for day, _, _ in batches})[-days - 1 :]
    priors = {purpose: requests for _, purpose, requests in reversed(batches) if purpose in PRIORS.values()}
    warming = {purpose: requests[:1] for day, purpose, requests in batches if day <= dates[0]}
    seconds, replies = defaultdict(float), defaultdict(list)
    timed = [(purpose, requests) for day, purpose, requests in batches if day in dates[1:] and purpose not in priors]
    used = {purpose for purpose, _ in timed} if not isinstance(engine, Plain) else ()  # It has no cache to warm.
    warming = {purpose: requests for purpose, requests in warming.items() if purpose in used}
    for is_timed, own in ((False, (warming | priors).items()), (True, timed)):
        for purpose, requests in own:
            began = clock()
            answers = list((engine.score if isinstance(requests[0], Scoring) else engine.generate)(requests))
            seconds[purpose] += (clock() - began) * is_timed
            replies[purpose] += answers * (is_timed or purpose in priors)
    return {purpose: spent for purpose, spent in seconds.items() if spent}, replies


def choices(replies: dict[str, list], purpose: str) -> np.ndarray:
    scores, bias = ([reply.log_probabilities for reply in replies[key]] for key in (purpose, PRIORS[purpose]))
    return (np.array(scores) - np.mean(bias, axis=0)).argmax(axis=1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("--days", type=int, default=5)
    parser.add_argument("--dtype", action="append", help="A value of llm.dtype. Repeatable.")
    parser.add_argument("--plain", action="store_true")
    parser.add_argument("--llama", nargs=2, metavar=("SERVER", "GGUF"))
    given = parser.parse_args()
    config, batches = read_batches(given.run)
    name, first = split_model(config.llm.model)[1], {}

    def report(label: str, seconds: dict[str, float], replies: dict[str, list]) -> None:
        first.update({} if first else replies)
        count = len(replies["action"])
        parts = ", ".join(f"{purpose} {spent / count:.2f}" for purpose, spent in seconds.items())
        same = {key: choices(replies, key) == choices(first, key) for key in PRIORS if replies[key]}
        agreed = "; ".join(f"{alike.sum()} of {len(alike)} {key}s agree" for key, alike in same.items())
        print(f"{label}: {sum(seconds.values()) / count:.2f} s a ticker-day ({parts}); {agreed}", flush=True)

    if given.plain:
        report("plain transformers", *measure(Plain(name), batches, given.days))
    for dtype in given.dtype or ["fastest"]:
        ours = open_backend(config.with_settings({"llm.dtype": dtype}).llm)
        report(f"memtrader, {dtype}", *measure(ours, batches, given.days))
        del ours
    if given.llama:
        with llama_server(*given.llama) as (client, server):
            timed = measure(Llama(name, client), batches, given.days, lambda: sum(server.cpu_times()[:2]))
            report("llama-server", *timed)


if __name__ == "__main__":
    main()
