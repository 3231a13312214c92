"""Tests the vLLM backend. vLLM needs a GPU, so transformers imitates the interface of vLLM 0.35 here."""

import os
import sys
from dataclasses import dataclass
from importlib.machinery import ModuleSpec
from types import ModuleType, SimpleNamespace

import pytest
import torch
import transformers

from memtrader import Config, ModelError
from memtrader.agent.deciders import mode_of
from memtrader.llm.backend import Generation, Scoring
from memtrader.llm.backends import open_backend
from memtrader.llm.config import LlmConfig
from memtrader.llm.providers import DEFAULT_MODEL
from memtrader.llm.replies import object_schema
from memtrader.prompts import Message
from tests.llm.chats import TOOLS, ask, named
from tests.models import SMALL_MODEL

MODEL = SMALL_MODEL.replace("transformers:", "vllm:")
PROMPT = (Message("user", "Profit fell. Buy, sell or hold?"),)


@dataclass
class StructuredOutputsParams:
    json: dict


@dataclass
class SamplingParams:
    temperature: float = 1.0
    max_tokens: int = 16
    seed: int | None = None
    stop: list[str] | None = None
    prompt_logprobs: int | None = None
    structured_outputs: StructuredOutputsParams | None = None


@pytest.fixture
def batches(monkeypatch):
    seen = []

    class LLM:
        says = "Sell"

        def __init__(self, model, *, dtype, tokenizer_mode, max_model_len=None):
            self.tokenizer = transformers.AutoTokenizer.from_pretrained(model)
            self.model = transformers.AutoModelForCausalLM.from_pretrained(model, dtype="float32")

        def get_tokenizer(self):
            return self.tokenizer

        def generate(self, prompts, sampling_params, *, use_tqdm):
            seen.append((prompts, sampling_params))
            return [self.read(prompt["prompt_token_ids"]) for prompt in prompts]

        @torch.inference_mode()
        def read(self, ids):
            scores = self.model(torch.tensor([ids])).logits[0].log_softmax(-1)
            read = [{id_: SimpleNamespace(logprob=float(scores[n, id_]))} for n, id_ in enumerate(ids[1:])]
            written = SimpleNamespace(text=self.says, token_ids=[1, 2], finish_reason="length")
            return SimpleNamespace(prompt_logprobs=[None, *read], outputs=[written])

    for name in ("vllm", "vllm.sampling_params"):
        module = ModuleType(name)
        module.__spec__ = ModuleSpec(name, None)
        vars(module).update(LLM=LLM, SamplingParams=SamplingParams, StructuredOutputsParams=StructuredOutputsParams)
        monkeypatch.setitem(sys.modules, name, module)
    return seen


@pytest.mark.slow
def test_scores_agree_with_the_transformers_provider_and_go_out_as_one_batch(batches):
    requests = [Scoring(PROMPT, ("buy", "sell", "wait and see"), '{"action": "'), Scoring((), ("Profit rose.", "No"))]
    ours = list(open_backend(LlmConfig(model=MODEL)).score(requests))
    plain = open_backend(LlmConfig(model=SMALL_MODEL, dtype="float32"))
    for reply, expected in zip(ours, plain.score(requests), strict=True):
        assert reply.log_probabilities == pytest.approx(expected.log_probabilities, abs=1e-3)
    assert [(len(prompts), sampling.prompt_logprobs) for prompts, sampling in batches] == [(5, 0)]


@pytest.mark.slow
def test_each_request_carries_its_schema_and_limit_and_usage_statistics_are_off(batches):
    schema = object_schema({"n": {"type": "integer"}})
    backend = open_backend(LlmConfig(model=MODEL, options={"max_model_len": 4096}))
    replies = list(backend.generate([Generation(PROMPT, schema), Generation(PROMPT, brief_tokens=80)]))
    ((prompts, (bound, brief)),) = batches
    assert (bound.structured_outputs.json, bound.max_tokens, bound.temperature) == (schema, 400, 0)
    assert (brief.structured_outputs, brief.max_tokens) == (None, 80)
    assert (replies[0].text, replies[0].truncated, replies[0].output_tokens) == ("Sell", True, 2)
    assert replies[0].prompt_tokens == len(prompts[0]["prompt_token_ids"])
    assert os.environ["VLLM_NO_USAGE_STATS"] == "1"
    assert mode_of(Config().agent, open_backend(Config().with_settings({"llm.model": MODEL}).llm)) == "generate"


@pytest.mark.slow
def test_a_call_is_read_from_its_tags_and_a_demanded_one_is_written_under_a_schema(batches, client_for):
    client, call = (
        client_for(open_backend(LlmConfig(model=f"vllm:{DEFAULT_MODEL}"))),
        '{"name": "get_price", "arguments": {}}',
    )
    for choice, text in [("auto", f"<tool_call>\n{call}\n</tool_call>"), (named("get_price"), call)]:
        sys.modules["vllm"].LLM.says = text
        reply = ask(client, tools=TOOLS, tool_choice=choice, max_tokens=30).value
        assert (reply.text, [call.name for call in reply.tool_calls]) == ("", ["get_price"])
    (_, (free,)), (_, (bound,)) = batches
    (option,) = bound.structured_outputs.json["anyOf"]
    assert (free.structured_outputs, free.max_tokens, option["properties"]["name"]["enum"]) == (None, 30, ["get_price"])


@pytest.mark.usefixtures("batches")
def test_an_engine_that_does_not_start_is_a_clear_error():
    with pytest.raises(ModelError, match=r"vLLM could not load .*gpus"):
        list(open_backend(LlmConfig(model=MODEL, options={"gpus": 2})).generate([Generation(PROMPT)]))
