import json
import re
import tomllib
from pathlib import Path

import pytest

from memtrader import Config
from memtrader.config.presets import with_preset
from memtrader.llm.session import ModelSession
from tests.models import SMALL_MODEL, decision
from tests.servers import asks_for_decision, completion, prompt_tokens, refusal, schema_of, weighed

EXAMPLES = sorted((Path(__file__).parents[2] / "examples").glob("*.toml"))
FINDINGS = ("reachable", "obeys_schemas", "gives_probabilities", "reads_whole_prompt", "decides")


def uncommented(text):
    return re.sub(r"(?m)^# (?=\w+ = |\[\w+\]$)", "", text)


def test_init_writes_the_defaults_with_every_setting_ready_to_uncomment(cli):
    assert cli("init").status == 0
    text = Path("memtrader.toml").read_text()
    assert Config.load("memtrader.toml") == Config()
    Path("all.toml").write_text(uncommented(text))
    assert [key for key, value in Config.load("all.toml").settings().items() if value is None] == []
    again = cli("init", "--model", "ollama:other")
    assert (again.status, "never overwritten" in again.err, Path("memtrader.toml").read_text()) == (2, True, text)
    cli("init", "configs/mine.toml", "--model", "ollama:llama3.2:1b")
    assert Config.load("configs/mine.toml").llm.model == "ollama:llama3.2:1b"


def test_every_provider_has_an_example_that_loads_with_and_without_its_commented_lines():
    providers = set()
    for path in EXAMPLES:
        Path("all.toml").write_text(uncommented(path.read_text()).replace("{ ... } holds", "{} # "))
        for config in (Config.load(path), Config.load("all.toml")):
            ModelSession(config.models()).backend("intake")
        providers.add(tomllib.loads(path.read_text())["llm"]["model"].split(":")[0])
    assert providers > {"transformers", "openai", "vllm", "ollama", "anthropic"}


def test_the_context_that_an_example_advises_holds_its_longest_prompt_and_reply():
    checked = set()
    for path in EXAMPLES:
        config, flags = with_preset(Config.load(path)), dict(re.findall(r"--([\w-]+) (\d+)", path.read_text()))
        context = config.llm.options.get("max_model_len") or int(flags.get("ctx-size", 0)) / int(
            flags.get("parallel", 1)
        )
        if context:
            assert context > config.agent.prompt_tokens + config.llm.max_output_tokens, path.name
            checked.add(path.stem)
    assert checked == {"llama-cpp", "vllm"}


@pytest.mark.slow
def test_an_option_given_as_a_flag_keeps_its_type_and_its_run_resumes(cli, server, market):
    options = ["--set", "llm.options.seed=7", "--set", "llm.options.chat_template_kwargs.enable_thinking=false"]
    cli("backtest", "VELQ", "--data", market, "--out", "run", *server.flags, *options, "--set", "llm.max_calls=1")
    assert (server.requests[0]["seed"], server.requests[0]["chat_template_kwargs"]) == (7, {"enable_thinking": False})
    refused = cli("resume", "run", "--set", "llm.options.seed=", "--set", "memory.short.top_k=9")
    assert "llm.options.seed was 7, and is now unset; memory.short.top_k was 4, and is now 9" in refused.err
    assert cli("resume", "run", "--set", "llm.max_calls=").status == 0


def able(body):
    is_weighed = body.get("logprobs") and not asks_for_decision(body)
    return weighed(body, {"positive": -0.1, "neutral": -3}) if is_weighed else None


def chatty(body):
    return decision() if asks_for_decision(body) else "Positive."


def cutting(body):
    return None if schema_of(body) else completion(body, "No idea.", prompt_tokens=min(prompt_tokens(body), 800))


def forgetting(body):
    reply = "Walnut." if prompt_tokens(body) < 800 else "No idea."
    return None if schema_of(body) else completion(body, reply, prompt_tokens=0)


def thinking_too_long(body):
    return completion(body, "", "length")


@pytest.mark.parametrize(
    ("behaviour", "status", "findings"),
    [
        (able, 0, [True, True, True, True, True]),
        (chatty, 0, [True, False, False, True, True]),
        (cutting, 1, [True, True, False, False, True]),
        (forgetting, 1, [True, True, False, False, True]),
        (thinking_too_long, 1, [True, None, False, True, False]),
        (lambda _: refusal(404, "no such model"), 1, [False, None, None, None, None]),
    ],
)
def test_models_check_finds_out_what_a_server_does(cli, server, behaviour, status, findings):
    server.intercept = behaviour
    ran = cli("models", "check", "--json", *server.flags)
    checkup = json.loads(ran.out)
    assert (ran.status, checkup["passed"]) == (status, status == 0)
    assert [checkup["models"][0][name] for name in FINDINGS] == findings
    asked = len(server.requests)
    assert re.search(f"Reachable +{'yes' if findings[0] else 'no'}", cli("models", "check", *server.flags).out)
    assert len(server.requests) == 2 * asked


@pytest.mark.slow
def test_models_check_tries_each_model_of_a_config(cli, server):
    server.intercept = lambda body: refusal(401, "no") if "input" in body else None
    hosted = ["--set", "embeddings.model=openai:e", "--set", f"embeddings.base_url={server.url}"]
    intake = ["--set", "intake.model=openai:small", "--set", f"intake.base_url={server.url}"]
    small = [
        "--set",
        "agent.prompt_tokens=800",
        "--set",
        "intake.chunk_tokens=300",
        "--set",
        "llm.max_output_tokens=200",
    ]
    ran = cli("models", "check", "--json", "--model", SMALL_MODEL, *hosted, *intake, *small)
    local, served, embedder = json.loads(ran.out)["models"]
    assert ([local[name] for name in FINDINGS], local["seconds"] > 0) == ([True] * 5, True)
    assert (served["job"], served["reachable"], embedder["reachable"], ran.status) == ("intake", True, False, 1)
