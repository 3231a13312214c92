"""Tests each provider through its real client library, against a server on loopback."""

import json
import math

import numpy as np
import pytest
from anthropic.types.message_create_params import MessageCreateParamsNonStreaming
from ollama._types import ChatRequest, Options

from memtrader import Config, ConfigError, ModelError
from memtrader.agent.decision import decision_schema
from memtrader.config.strategies import check_strategy
from memtrader.llm.backend import Generation
from memtrader.llm.backends import open_backend
from memtrader.llm.config import LlmConfig
from memtrader.llm.dispatch import TransientServerError
from memtrader.llm.replies import object_schema
from memtrader.memory.layers import Layer
from memtrader.prompts import Message
from tests.journals import query
from tests.servers import DROP, anthropic_reply, completion, ollama_reply, refusal, schema_of, weighed

SCHEMA = decision_schema({layer: [7] for layer in Layer})
MESSAGES = [{"role": "system", "content": "Rules {x}"}, {"role": "user", "content": "Question"}]
REQUEST = Generation(tuple(Message(**message) for message in MESSAGES), SCHEMA)
LABELS = ("up", "down")
PICK = Generation(REQUEST.prompt, object_schema({"label": {"type": "string", "enum": LABELS}}), labels=LABELS)
PROVIDERS = ["openai", "ollama", "anthropic", "azure_openai"]


def settings_for(provider, server, name="org/m:7b"):
    if provider == "azure_openai":  # It stands for the providers that are known only by their name in LangChain.
        return {"model": f"{provider}:{name}", "options": {"azure_endpoint": server.root, "api_version": "2024-10-21"}}
    return {"model": f"{provider}:{name}", "base_url": server.url}


@pytest.fixture
def ask(server, monkeypatch):
    monkeypatch.setenv("MY_KEY", "sk-test")

    def generate(provider, request=REQUEST, name="org/m:7b", **config):
        backend = open_backend(LlmConfig(**settings_for(provider, server, name) | {"api_key_env": "MY_KEY"} | config))
        backend.prepare()
        (reply,) = backend.generate([request])
        return reply

    return generate


def test_a_compatible_server_gets_a_strict_schema_the_old_limit_name_and_the_options(server, ask):
    reply = ask("openai", options={"reasoning_effort": "low"})
    assert (reply.prompt_tokens, reply.output_tokens, reply.notes) == (4, 7, ())
    (body,) = server.requests
    assert (body["messages"], body["max_tokens"], body["reasoning_effort"]) == (MESSAGES, 400, "low")
    assert (body["response_format"]["json_schema"]["strict"], schema_of(body)["required"]) == (True, SCHEMA["required"])
    assert (server.paths, server.headers[0]["Authorization"]) == (["/v1/chat/completions"], "Bearer sk-test")


def test_ollama_gets_its_own_request_with_a_context_that_holds_the_prompt(server, ask):
    ask("ollama", options={"reasoning": False})
    ask("ollama", Generation((Message("user", "word " * 9000),)))
    short, long = server.requests
    assert (short["format"], short["stream"], short["think"], short["messages"]) == (SCHEMA, False, False, MESSAGES)
    assert short["options"] == {"num_ctx": 4096, "num_predict": 400, "temperature": 0}
    assert long["options"]["num_ctx"] == 16384
    assert short.keys() <= ChatRequest.model_fields.keys()
    assert short["options"].keys() <= Options.model_fields.keys()
    assert (server.paths[0], server.headers[0]["Authorization"]) == ("/api/chat", "Bearer sk-test")


def test_anthropic_gets_its_own_request_without_the_keywords_that_it_refuses(server, ask):
    reply = ask("anthropic", name="claude-haiku-4-5")
    (body,) = server.requests
    assert (body["system"][0]["text"], body["messages"], body["max_tokens"]) == ("Rules {x}", MESSAGES[1:], 400)
    assert body.pop("temperature") == 0
    assert body.keys() <= MessageCreateParamsNonStreaming.__annotations__.keys()
    properties = body["output_config"]["format"]["schema"]["properties"]
    assert "maxLength" not in properties["summary_reason"]
    assert (server.paths, server.headers[0]["Authorization"]) == (["/v1/messages"], "Bearer sk-test")
    assert (json.loads(reply.text).keys(), reply.notes) == (properties.keys(), ())


def test_a_claude_that_takes_no_temperature_is_asked_without_one(server, ask):
    reply = ask("anthropic", name="claude-sonnet-5-6")
    assert ["temperature" in body for body in server.requests] == [False]
    assert "rejects llm.temperature" in reply.notes[0]


def test_another_provider_s_object_may_come_as_a_tool_call(server, ask):
    def call_a_tool(body):
        status, reply = completion(body, None, "tool_calls")
        call = {"id": "1", "type": "function", "function": {"name": "answer", "arguments": '{"label": "up"}'}}
        reply["choices"][0]["message"]["tool_calls"] = [call]
        return status, reply

    server.intercept = call_a_tool
    assert ask("azure_openai", PICK).text == '{"label": "up"}'
    assert server.headers[0]["api-key"] == "sk-test"


@pytest.mark.parametrize("provider", PROVIDERS)
def test_a_reply_cut_off_by_the_limit_is_marked_and_counted(server, ask, provider):
    cut = {"ollama": (ollama_reply, "length"), "anthropic": (anthropic_reply, "max_tokens")}
    build, reason = cut.get(provider, (completion, "length"))
    server.intercept = lambda body: build(body, '{"inv', reason)
    reply = ask(provider, max_output_tokens=7)
    assert (reply.text, reply.truncated, reply.output_tokens) == ('{"inv', True, 7)


@pytest.mark.parametrize("provider", PROVIDERS)
@pytest.mark.parametrize(
    ("fault", "message", "retry_after"),
    [
        (refusal(429, "busy", Retry_After="7"), "answered 429", 7),
        (refusal(503, "busy", Retry_After="Wed, 21 Oct 2015 07:28:00 GMT"), "answered 503", 0),
        (refusal(529, "overloaded", Retry_After="soon"), "answered 529", None),
        (DROP, "dropped the connection", None),
        ("hang", "did not answer within 0.3 s", None),
    ],
)
def test_a_passing_fault_is_recognised_and_not_retried_by_the_library(
    server, ask, provider, fault, message, retry_after
):
    server.intercept = lambda _: server.hang() if fault == "hang" else fault
    with pytest.raises(TransientServerError, match=message) as raised:
        ask(provider, timeout=0.3 if fault == "hang" else 60)
    assert (raised.value.retry_after, len(server.requests)) == (retry_after, 1)


@pytest.mark.parametrize("provider", PROVIDERS)
def test_a_wrong_key_is_named_but_not_shown(server, ask, provider):
    server.intercept = lambda _: refusal(401, "sk-test is no key")
    with pytest.raises(ModelError, match=r"answered 401.*\[key\] is no key.*Check the key in MY_KEY") as raised:
        ask(provider)
    assert not isinstance(raised.value, TransientServerError)


def test_a_reasoning_model_is_asked_without_what_it_refuses_and_only_once_in_vain(server):
    complaints = {
        "max_tokens": refusal(400, "'max_tokens' is not supported. Use 'max_completion_tokens' instead."),
        "temperature": refusal(400, "'temperature' does not support 0 with this model."),
        "logprobs": refusal(403, "You are not allowed to request logprobs from this model"),
    }
    server.intercept = lambda body: next((reply for key, reply in complaints.items() if key in body), None)
    first, second = open_backend(LlmConfig(**settings_for("openai", server))).generate([PICK, PICK])
    assert (len(server.requests), first, first.log_probabilities) == (3 + 2, second, ())
    assert ["log-probabilities" in first.notes[0], "temperature" in first.notes[1]] == [True, True]
    assert (server.requests[-1]["max_completion_tokens"], "response_format" in server.requests[-1]) == (400, True)


def test_prose_that_was_cut_off_brings_a_warning(server, ask):
    server.intercept = lambda body: completion(body, "Okay, let me think", "length")
    assert "may be its thinking" in ask("openai", Generation(REQUEST.prompt)).notes[0]


def test_a_shorter_top_list_is_asked_for_where_twenty_are_refused(server, ask):
    too_many = refusal(400, "top_logprobs must be at most 5")
    server.intercept = lambda body: too_many if body["top_logprobs"] > 5 else weighed(body, {"up": -0.1, "down": -3})
    assert ask("openai", PICK).log_probabilities == pytest.approx((-0.1, -3))


def test_a_server_that_answers_as_another_model_is_pointed_out(server, ask):
    server.intercept = lambda body: completion(body | {"model": "other.gguf"}, "Hello.")
    assert "answers as other.gguf" in ask("openai", Generation(REQUEST.prompt)).notes[0]
    assert ask("openai", Generation(REQUEST.prompt), name="other").notes == ()


@pytest.mark.slow
@pytest.mark.parametrize("provider", ["openai", "ollama"])
def test_a_server_s_log_probabilities_calibrate_labels_and_actions(server, market, backtest, provider):
    def gloomy(body):
        """Always pick the gloomy label, though less surely after good news, and never list the third label."""
        if not body.get("logprobs"):
            return None
        first, second, _ = next(iter(schema_of(body)["properties"].values()))["enum"]
        is_good = any(word in body["messages"][-1]["content"] for word in ("rose", "won", "wins", "raises", "beat"))
        return weighed(body, {first: -1.0 if is_good else -6.0, second: -0.5})

    server.intercept = gloomy
    llm = {f"llm.{key}": value for key, value in settings_for(provider, server).items()}
    run = backtest("VELQ", market, backend=None, settings=llm | {"agent.mode": "calibrated"})
    assert ("positive",) in query(run.path, "SELECT DISTINCT sentiment FROM memories")
    lines = run.decisions()
    assert "buy" in {line["decision"]["investment_decision"] for line in lines}
    assert all(math.isclose(sum(line["probabilities"].values()), 1) for line in lines)


@pytest.mark.slow
def test_calibration_stops_where_a_server_sends_no_probabilities_and_resumes_once_it_does(cli, server, market):
    ran = cli("backtest", "VELQ", "--data", market, "--out", "run", *server.flags, "--set", "agent.mode=calibrated")
    assert (ran.status, "sent no log-probabilities" in ran.err) == (1, True)

    def even(body):
        return weighed(body, dict.fromkeys(next(iter(schema_of(body)["properties"].values()))["enum"], -1.1))

    server.intercept = lambda body: even(body) if body.get("logprobs") else None
    assert cli("resume", "run").status == 0


@pytest.mark.parametrize("provider", PROVIDERS)
def test_a_run_needs_only_another_config(server, market, backtest, provider, monkeypatch):
    monkeypatch.setenv("AZURE_OPENAI_API_KEY", "any")
    config = Config(llm=LlmConfig(**settings_for(provider, server)))
    results = backtest("VELQ", market, backend=None, config=config, end="2024-01-09").results()
    assert (results.days, results.decisions["failed"], results.warnings) == (6, 0, [])
    assert results.usage.calls == len(server.requests)


@pytest.mark.parametrize("provider", ["openai", "ollama"])
def test_hosted_embeddings_are_batched_normalized_and_counted(server, market, backtest, provider):
    settings = {
        "embeddings.model": f"{provider}:small",
        "embeddings.base_url": server.url,
        "embeddings.prompt_price": 1e6,
    }
    run = backtest(["VELQ", "ORBZ"], market, end="2024-01-09", settings=settings)
    vectors = [np.frombuffer(blob, "<f2") for (blob,) in query(run.path, "SELECT vector FROM memories")]
    assert {(len(vector), round(float(vector @ vector), 2)) for vector in vectors} == {(8, 1)}
    texts = [text for body in server.requests for text in body["input"]]
    assert len(server.requests) < len(texts) == len(set(texts))
    ((calls, tokens, cost),) = query(
        run.path, "SELECT calls, prompt_tokens, cost FROM spending WHERE job = 'embeddings'"
    )
    assert (calls, cost) == (len(server.requests), tokens)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"llm.model": "openai:any"}, r"needs a key in OPENAI_API_KEY.*\.env"),
        ({"llm.model": "anthropic:any"}, "needs a key in ANTHROPIC_API_KEY"),
        ({"llm.model": "ollama:any", "llm.api_key_env": "UNSET_KEY"}, "needs a key in UNSET_KEY"),
        ({"llm.model": "antropic:any"}, "no such provider. Did you mean anthropic?"),
        ({"llm.model": "upstage:any"}, "pip install langchain-upstage"),
        ({"llm.model": "ollama:any", "llm.options.numctx": 1}, "Did you mean num_ctx?"),
        ({"llm.model": "vllm:any", "llm.base_url": "http://127.0.0.1:1/v1"}, "write the model as vllm_server:any"),
        ({"llm.options.extra_headers.Authorization": "x"}, "keep Authorization out"),
        ({"llm.options.max_completion_tokens": 8000}, "would get round the caps"),
        ({"embeddings.model": "nobody:any", "llm.model": "ollama:any"}, "no such provider"),
        ({"embeddings.model": "anthropic"}, "has no usual embedding model"),
    ],
)
def test_a_model_that_cannot_work_is_refused_before_any_call(server, settings, message):
    if settings.get("llm.model") == "ollama:any":
        settings = settings | {"llm.base_url": server.url}
    with pytest.raises(ConfigError, match=message):
        check_strategy(Config().with_settings(settings), None)


@pytest.mark.parametrize(("provider", "extra"), [("transformers", "local"), ("vllm", "vllm"), ("ollama", "ollama")])
def test_a_missing_extra_names_the_install_command(monkeypatch, provider, extra):
    monkeypatch.setattr("memtrader.llm.extras.find_spec", lambda name: None)
    with pytest.raises(ConfigError, match=rf'pip install "\.\[{extra}\]"'):
        check_strategy(Config().with_settings({"llm.model": f"{provider}:any"}), None)


def test_an_address_or_key_never_passes_to_another_provider():
    llm = {"llm.model": "openai:big", "llm.base_url": "http://127.0.0.1:1/v1", "llm.api_key_env": "MINE"}
    same, other = (Config().with_settings(llm | {"intake.model": m}).intake_llm for m in ("openai:a", "anthropic:a"))
    assert (same.base_url, same.api_key_env) == ("http://127.0.0.1:1/v1", "MINE")
    assert (other.base_url, other.api_key_env) == (None, None)
