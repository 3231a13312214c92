"""Tests that the cache tells apart the weights behind one address."""

import pytest

from memtrader import ConfigError, RunStoppedError, audit_run, estimate_backtest, resume_run
from tests.journals import contents
from tests.models import decision
from tests.servers import llama_cpp, lm_studio, ollama, vllm

SWAPS = {
    "another file": ("llamacpp", llama_cpp("a.gguf"), llama_cpp("b.gguf")),
    "another file of that name": ("llamacpp", llama_cpp("a.gguf"), llama_cpp("a.gguf", size=1)),
    "another file under an alias": ("openai:mine", llama_cpp("a.gguf", "mine"), llama_cpp("b.gguf", "mine")),
    "another root": ("vllm_server:mine", vllm("mine", "org/a"), vllm("mine", "org/b")),
    "another loaded model": ("lmstudio", lm_studio(["first", "nomic"]), lm_studio(["second", "nomic"])),
    "another quantization": ("lmstudio:first", lm_studio([]), lm_studio(["first"], "Q8_0")),
    "another digest": ("ollama:mine", ollama({"mine:latest": "a", "b:1b": "c"}), ollama({"mine:latest": "b"})),
}


@pytest.fixture
def run(backtest, market, server):
    def with_settings(**llm):
        settings = server.settings | {key if "." in key else f"llm.{key}": value for key, value in llm.items()}
        return backtest("VELQ", market, backend=None, cache="shared", end="2024-01-03", settings=settings)

    return with_settings


@pytest.mark.slow
@pytest.mark.parametrize("swap", SWAPS)
def test_other_weights_get_their_own_replies_and_the_first_keep_theirs(run, server, swap):
    model, first, second = SWAPS[swap]
    found = []
    for server.listings, action in [(first, "buy"), (second, "sell"), (first, "hold")]:
        server.on_decisions(decision(action))
        results = run(model=model).results()
        found.append((results.decisions["buy"], results.decisions["sell"], results.usage.calls > 0))
    assert found == [(2, 0, True), (0, 2, True), (2, 0, False)]


def test_a_server_is_asked_once_for_all_of_its_jobs(run, server):
    run()
    assert server.listed == ["/v1/models"]


@pytest.mark.slow
@pytest.mark.parametrize(
    "listings",
    [{}, lm_studio(["first"]), {"/v1/models": lambda: b"<html>"}, {"/v1/models": lambda: {"data": [3]}}],
    ids=["no listing", "several other names", "a web page", "another format"],
)
def test_where_a_server_cannot_say_only_the_same_run_reuses_a_reply(run, server, listings):
    server.listings = listings
    calm, total = run(), len(server.requests)
    with pytest.raises(RunStoppedError) as stop:
        run(max_calls=1)
    resumed = resume_run(stop.value.path, settings={"llm.max_calls": total})
    assert (len(server.requests), contents(resumed.path)) == (2 * total, contents(calm.path))


def test_a_run_does_not_resume_with_other_weights(run, server):
    with pytest.raises(RunStoppedError) as stop:
        run(max_calls=1)
    first, server.listings = server.listings, llama_cpp("other.gguf")
    with pytest.raises(ConfigError, match=r"was scripted\.gguf.*is now other\.gguf"):
        resume_run(stop.value.path, settings={"llm.max_calls": 99})
    server.listings = first
    assert len(resume_run(stop.value.path, settings={"llm.max_calls": 99}).decisions()) == 2


@pytest.mark.slow
@pytest.mark.parametrize("listings", [llama_cpp("b.gguf"), {}], ids=["other weights", "no listing"])
def test_an_embedders_vectors_are_not_those_of_earlier_weights(backtest, market, server, listings):
    settings, counts = {"embeddings.model": "llamacpp", "embeddings.base_url": server.url}, []
    for server.listings in (llama_cpp("a.gguf"), listings, llama_cpp("a.gguf")):
        server.requests.clear()
        ran = backtest("VELQ", market, cache="shared", end="2024-01-03", settings=settings)
        counts.append(len(server.requests))
        before = server.connections
        assert (audit_run(ran.path).passed, server.connections) == (True, before)
    assert counts[0] == counts[1] > counts[2] == 0


@pytest.mark.slow
def test_offline_and_a_dry_run_go_by_what_the_server_last_said(run, server, market):
    hosted = {"embeddings.model": "openai:small", "embeddings.base_url": server.url}
    for server.listings, action in [(llama_cpp("a.gguf"), "buy"), (llama_cpp("b.gguf"), "sell")] * 2:
        server.on_decisions(decision(action))
        run(**hosted)
        before = server.connections
        assert run(offline=True, **hosted).results().decisions[action] == 2
        window = {"run.tickers": "VELQ", "run.data": market, "run.warmup": 0, "run.end": "2024-01-03"}
        assert estimate_backtest(settings=server.settings | hosted | window).usage.calls == 0
        assert server.connections == before
