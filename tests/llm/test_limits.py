"""Tests the limits on replies, vectors and files that would otherwise take unbounded work or end in a traceback."""

import os
from pathlib import Path

import numpy as np
import pytest

from memtrader import Config, ConfigError, Reply, RunStoppedError
from memtrader.keys import without_keys
from memtrader.llm.backends.in_process import TransformersBackend
from memtrader.llm.config import LlmConfig
from memtrader.llm.replies import InvalidReplyError, json_object
from memtrader.memory.store import MemoryStore
from memtrader.text.cleaning import plain
from tests.models import SMALL_MODEL, Scripted, answer, decision
from tests.servers import completion, contents, schema_of

END = "2024-01-04"


@pytest.mark.parametrize("piece", ["{", '{"a":', '{"a":[1,', '{"', '{"a" '])
def test_a_reply_of_nothing_but_openings_is_invalid(piece):
    with pytest.raises(InvalidReplyError):
        json_object(piece * 200_000)


def test_an_answer_is_still_found_after_broken_drafts():
    assert json_object('{"a": oops ' * 50 + '{"a": 1}') == {"a": 1}


def test_a_reply_past_the_limit_is_a_failed_decision_and_is_not_stored(backtest, market):
    run = backtest("VELQ", market, end=END, backend=Scripted(lambda _: decision(reason="x" * 2_000_000)))
    assert run.results().decisions["failed"] == 3
    assert "longer than the limit of 1,000,000 characters" in "".join(run.results().warnings)
    assert (run.path / "journal.sqlite").stat().st_size < 1_000_000


@pytest.mark.parametrize("count", [1e30, 10**30, -5, float("nan")])
def test_a_token_count_that_cannot_be_true_is_estimated(backtest, market, count):
    backend = Scripted(lambda _: Reply(decision(), prompt_tokens=count, output_tokens=count))
    usage = backtest("VELQ", market, end=END, backend=backend).results().usage
    assert 0 < usage.output_tokens < usage.prompt_tokens < 100_000


def test_a_servers_token_count_that_cannot_be_true_is_estimated(backtest, market, server):
    server.intercept = lambda body: completion(body, answer(contents(body), schema_of(body)), prompt_tokens=1e30)
    assert (
        0
        < backtest("VELQ", market, end=END, backend=None, settings=server.settings).results().usage.prompt_tokens
        < 1e5
    )


def test_an_embedder_that_changes_its_width_stops_the_run_with_that_cause(backtest, market, server):
    def embed(body):
        vector = [1.0] * (8 if len(server.requests) < 3 else 4)
        return 200, {"data": [{"index": n, "embedding": vector} for n in range(len(body["input"]))]}

    server.intercept = embed
    with pytest.raises(RunStoppedError, match="4 numbers, and earlier ones of 8"):
        backtest("VELQ", market, settings={"embeddings.model": "openai:wide", "embeddings.base_url": server.url})


def test_toml_and_templates_that_nest_without_end_are_refused(backtest, market):
    Path("deep.toml").write_text("a = " + "[" * 5000 + "]" * 5000)
    with pytest.raises(ConfigError, match="nested too deeply"):
        Config.load("deep.toml")
    Path("prompts").mkdir()
    Path("prompts/repair.j2").write_text("{% macro again() %}{{ again() }}{% endmacro %}{{ again() }}")
    with pytest.raises(ConfigError, match=r"repair\.j2 calls or includes itself"):
        backtest("VELQ", market, backend=Scripted(lambda _: "?"), settings={"prompts.folder": "prompts"})


def test_markup_of_any_depth_or_breadth_gives_its_text():
    assert plain("<p>" * 20_000 + "Deep</p>").split() == ["Deep"]
    assert plain("<td>1</td>" * 20_000).split() == ["1"] * 20_000


def test_opening_the_memory_store_stays_in_the_users_folder(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(os, "chdir", lambda path: pytest.fail(f"went to {path}"))
        MemoryStore(Path("memory"), lambda: {"ACME": {1: np.ones(4, np.float32) / 2}}).close()
    assert Path("memory").is_dir()


def test_a_short_key_is_hidden_only_where_it_is_a_word():
    assert without_keys("Next, tax on x: Bearer x.", "x") == "Next, tax on [key]: Bearer [key]."


def test_the_precision_that_auto_comes_to_is_part_of_a_models_identity():
    def identity(dtype="auto", **settings):
        return TransformersBackend(LlmConfig(model=SMALL_MODEL, dtype=dtype, **settings)).identity()

    assert identity(device="cpu") == identity(device="cuda", dtype="float32") != identity(device="cuda")
