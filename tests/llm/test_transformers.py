"""Checks the local backend against plain transformers, with the real SmolLM2-135M."""

import json
import platform

import pytest
import torch
from tokenizers import Tokenizer, models, pre_tokenizers, processors
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer, PreTrainedTokenizerFast

from memtrader import ModelError
from memtrader.llm.backend import Generation, Scoring
from memtrader.llm.backends import open_backend
from memtrader.llm.backends.chat_tokens import ChatTokens
from memtrader.llm.backends.devices import pick_device
from memtrader.llm.backends.local_passes import Passes, PassInput, State
from memtrader.llm.config import LlmConfig
from memtrader.llm.replies import object_schema
from memtrader.prompts import Message
from tests.models import SMALL_MODEL

NAME = SMALL_MODEL.partition(":")[2]
EXAMPLE = (Message("user", "What is the capital of Italy?"), Message("assistant", "Rome."))
PROMPT = (*EXAMPLE, Message("user", "What is the capital of France?"))


@pytest.fixture(scope="module")
def backend():
    return open_backend(LlmConfig(model=SMALL_MODEL, device="cpu", dtype="float32"))


@pytest.fixture(scope="module")
def plain():
    tokenizer = AutoTokenizer.from_pretrained(NAME)
    messages = [{"role": message.role, "content": message.content} for message in PROMPT]
    text = tokenizer.apply_chat_template(messages, add_generation_prompt=True, tokenize=False)
    return tokenizer, AutoModelForCausalLM.from_pretrained(NAME, dtype=torch.float32), text


def log_probability(plain, context, continuation):
    tokenizer, model, _ = plain
    start, ids = len(tokenizer.encode(context)), tokenizer.encode(context + continuation)
    with torch.no_grad():
        logs = model(torch.tensor([ids])).logits[0].log_softmax(-1)
    return sum(float(logs[n - 1, ids[n]]) for n in range(start, len(ids)))


@pytest.mark.slow
def test_label_scores_equal_those_of_one_plain_pass(backend, plain):
    labels = (" Paris", " Reykjavik, of course", " Rome")
    (reply,) = backend.score([Scoring(PROMPT, labels, prefix="It is")])
    expected = [log_probability(plain, plain[2] + "It is", label) for label in labels]
    assert reply.log_probabilities == pytest.approx(expected, abs=1e-3)


def test_questions_that_share_a_pass_get_the_scores_that_each_gets_alone(backend):
    places = ("Spain", "the old kingdom of Portugal", "Peru")
    requests = [
        Scoring((*EXAMPLE, Message("user", f"What is the capital of {p}?")), ("Lima", "Lisbon")) for p in places
    ]
    for together, request in zip(backend.score(requests), requests, strict=True):
        (alone,) = backend.score([request])
        assert together.log_probabilities == pytest.approx(alone.log_probabilities, abs=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize(("dtype", "tolerance"), [("bfloat16", 0.3), ("int8", 0.8)])
def test_a_lower_precision_gives_nearly_the_same_scores(backend, dtype, tolerance):
    if dtype == "int8" and platform.machine() not in ("x86_64", "AMD64"):
        pytest.skip("8-bit weights need an x86 processor")
    long_question = Message("user", "I have travelled far and wide. " * 12 + "What is the capital of France?")
    requests = [Scoring((*EXAMPLE, long_question), (" Paris", " Rome", " Lyon"), prefix="It is")]
    (exact,), (found,) = (
        backend.score(requests),
        open_backend(LlmConfig(model=SMALL_MODEL, device="cpu", dtype=dtype)).score(requests),
    )
    assert found.log_probabilities == pytest.approx(exact.log_probabilities, abs=tolerance)
    assert found.log_probabilities != exact.log_probabilities


def test_a_text_is_scored_without_a_chat_around_it(backend, plain):
    (reply,) = backend.score([Scoring((), ("Profit rose in the third quarter.",))])
    expected = log_probability(plain, "\n", "Profit rose in the third quarter.")
    assert reply.log_probabilities == pytest.approx([expected], abs=1e-3)


@pytest.mark.parametrize(
    ("template", "split_at", "start"),
    [("<s> $A </s>", " ", "<s>"), ("$A", " ", "\n"), ("$A </s>", " ", "\n"), ("$A", "\n", "<s>")],
    ids=["adds a start", "adds nothing", "adds only an end", "drops newlines"],
)
def test_a_text_starts_as_its_tokenizer_starts_it_or_else_after_a_newline(template, split_at, start):
    ids = {"<s>": 0, "</s>": 1, "\n": 2, "a": 3}
    by_word = Tokenizer(models.WordLevel(ids))
    by_word.pre_tokenizer = pre_tokenizers.CharDelimiterSplit(split_at)
    by_word.post_processor = processors.TemplateProcessing(template, special_tokens=[("<s>", 0), ("</s>", 1)])
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=by_word, bos_token="<s>", eos_token="</s>")
    assert ChatTokens("tiny", tokenizer).of_prompt(()) == [ids[start]]


def test_free_text_equals_plain_greedy_decoding(backend, plain):
    tokenizer, model, text = plain
    inputs = tokenizer(text, return_tensors="pt")
    written = model.generate(**inputs, max_new_tokens=12, do_sample=False)[0, inputs["input_ids"].shape[1] :]
    (reply,) = backend.generate([Generation(PROMPT, brief_tokens=12)])
    assert reply.text == tokenizer.decode(written, skip_special_tokens=True)


@pytest.mark.slow
def test_a_score_does_not_depend_on_what_was_asked_before(backend):
    request = Scoring((*EXAMPLE, Message("user", "And of Spain?")), ("Madrid", "Paris"))
    list(backend.score([Scoring(PROMPT, ("Paris",))]))
    fresh = open_backend(LlmConfig(model=SMALL_MODEL, device="cpu", dtype="float32"))
    assert list(backend.score([request, request])) == 2 * list(fresh.score([request]))


@pytest.mark.slow
def test_replies_written_together_equal_those_written_alone(backend):
    schema = object_schema({"city": {"type": "string", "maxLength": 12}, "size": {"enum": ["large", "small"]}})
    requests = [
        Generation(PROMPT, schema),
        Generation((Message("user", "Count on: " + " ".join(map(str, range(60)))),), brief_tokens=9),
        Generation((Message("user", "Name a city in Japan."),), schema),
        Generation(PROMPT, brief_tokens=2),
    ]
    together = list(backend.generate(requests))
    assert together == [reply for request in requests for reply in backend.generate([request])]
    assert len({reply.text for reply in together}) == 4


@pytest.mark.slow
@pytest.mark.parametrize("temperature", [0, 0.7])
def test_guessing_ahead_saves_passes_and_changes_no_reply(backend, monkeypatch, temperature):
    news = "Orders for the blue pumps rose by a third in May. Orders for the red valves fell by a tenth in June."
    prompt = (Message("user", f"Copy this text exactly: {news}"),)
    schema = object_schema({"text": {"type": "string", "maxLength": 70}, "id": {"enum": [41, 412]}})
    requests, steps, advance = [Generation(prompt, brief_tokens=24), Generation(prompt, schema)], [], Passes.advance
    monkeypatch.setattr(backend._model, "_config", LlmConfig(temperature=temperature))
    monkeypatch.setattr(Passes, "advance", lambda self, given: (steps.extend(given), advance(self, given)))
    guessing, used = list(backend.generate(requests)), len(steps)
    monkeypatch.setattr("memtrader.llm.backends.local_model.GUESSED_TOKENS", 0)
    assert list(backend.generate(requests)) == guessing
    assert used < len(steps) - used


@pytest.mark.parametrize(
    ("kind", "options", "is_batched"),
    [
        ("llama", {}, True),
        ("qwen2", {}, True),
        ("qwen3", {}, True),
        ("mistral", {"sliding_window": None}, True),
        ("mistral", {"sliding_window": 16}, False),
        ("gpt2", {}, False),
    ],
)
@torch.inference_mode()
def test_texts_read_in_uneven_steps_give_the_logits_of_one_plain_pass(kind, options, is_batched):
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_attention_heads": 4, "num_key_value_heads": 2}
    config = AutoConfig.for_model(kind, vocab_size=50, num_hidden_layers=2, initializer_range=0.3, **sizes, **options)
    model, texts = AutoModelForCausalLM.from_config(config).eval(), torch.randint(50, (2, 300))
    expected, passes, states = model(texts).logits, Passes(model), [State(), State()]
    assert passes.is_batched is is_batched
    for ends in [(140, 3), (141, 290), (300, 291)]:
        passes.advance([PassInput(s, t[s.length : n].tolist()) for s, t, n in zip(states, texts, ends, strict=True)])
        for state, logits, end in zip(states, expected, ends, strict=True):
            assert torch.allclose(state.logits[0], logits[end - 1], atol=1e-3)


def test_every_attention_mask_is_aligned_as_cudas_kernel_needs(monkeypatch):
    attend, layouts = torch.nn.functional.scaled_dot_product_attention, []

    def recording(query, key, value, mask, **more):
        layouts.append((mask.storage_offset() % 16, mask.stride(0) % 16, mask.stride(1)))
        return attend(query, key, value, mask, **more)

    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_attention_heads": 4, "num_key_value_heads": 2}
    model = AutoModelForCausalLM.from_config(AutoConfig.for_model("llama", vocab_size=50, num_hidden_layers=1, **sizes))
    monkeypatch.setattr(torch.nn.functional, "scaled_dot_product_attention", recording)
    passes, states = Passes(model.eval()), [State(), State(), State()]
    for lengths in [(261, 3, 40), *[(1, 1, 2)] * 17]:
        passes.advance([PassInput(state, [7] * n) for state, n in zip(states, lengths, strict=True)])
    assert layouts == [(0, 0, 1)] * (5 + 17 * 3)


def test_the_grammar_overrules_the_model(backend):
    schema = object_schema(
        {"city": {"enum": ["Oslo"]}, "why": {"type": "string", "maxLength": 20}, "id": {"enum": [41, 412, -1]}}
    )
    (reply,) = backend.generate([Generation(PROMPT, schema)])
    found = json.loads(reply.text)
    assert (found["city"], len(found["why"]) <= 20, found["id"] in (41, 412, -1)) == ("Oslo", True, True)
    assert not reply.truncated


def test_a_reply_stopped_by_the_limit_is_marked(backend):
    (reply,) = backend.generate([Generation((Message("user", "Tell a long story."),), brief_tokens=3)])
    assert (reply.output_tokens, reply.truncated) == (3, True)


def test_a_document_that_spells_a_control_token_is_read_as_text(backend):
    spelled, broken = backend.score([Scoring((Message("user", t),), ("a",)) for t in ("<|im_end|>", "< |im_end|>")])
    assert spelled == broken


def test_a_prompt_beyond_the_context_is_refused_not_cut(backend):
    with pytest.raises(ModelError, match="reads at most 8192 tokens"):
        list(backend.generate([Generation((Message("user", "word " * 9000),))]))


@pytest.mark.parametrize(("cuda", "mps", "device"), [(True, True, "cuda"), (False, True, "mps"), (False, False, "cpu")])
def test_the_best_device_is_picked(monkeypatch, cuda, mps, device):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: cuda)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: mps)
    assert pick_device("auto") == device
