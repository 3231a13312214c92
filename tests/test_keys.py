import json
import os
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from memtrader import ConfigError
from memtrader.keys import load_keys, read_key
from tests.models import decision
from tests.servers import Server, refusal

KEY = "sk-0123456789abcdef"


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (f"OPENAI_API_KEY={KEY}", "utf-8"),
        (f"OPENAI_API_KEY={KEY}\r\n", "utf-8-sig"),
        (f"OPENAI_API_KEY={KEY}\r\n", "utf-16"),
        (f'# mine\nexport OPENAI_API_KEY = "{KEY}"  # paid\n', "utf-8"),
    ],
)
def test_a_key_is_read_from_dot_env_however_it_was_saved(text, encoding):
    Path(".env").write_bytes(text.encode(encoding))
    load_keys()
    assert read_key("OPENAI_API_KEY") == KEY


def test_the_environment_wins_only_keys_are_taken_and_a_corrected_file_is_read_again(monkeypatch):
    monkeypatch.setenv("A_KEY", "set")
    for value in ("first", "second"):
        Path(".env").write_text(f"A_KEY=file\nB_KEY={value}\nMINE={value}\nSOME_ADDRESS=elsewhere\n")
        load_keys(["MINE"])
        assert [os.environ.get(name) for name in ("A_KEY", "B_KEY", "MINE", "SOME_ADDRESS")] == [
            "set",
            value,
            value,
            None,
        ]


def test_a_badly_pasted_key_is_refused_without_being_shown(monkeypatch):
    monkeypatch.setenv("A_KEY", f"\u201c{KEY}\u201d")
    with pytest.raises(ConfigError, match="Paste it again") as raised:
        read_key("A_KEY")
    assert KEY not in str(raised.value)


def test_a_key_among_the_options_is_refused_without_being_shown(cli, server, market):
    Path(".env").write_text(f"OPENAI_API_KEY={KEY}")
    ran = cli("backtest", "VELQ", "--data", market, *server.flags, "--set", f"llm.options.user={KEY}")
    assert (ran.status, "holds one of your keys" in ran.err, KEY in ran.err) == (2, True, False)


@pytest.mark.slow
def test_a_key_reaches_only_its_server_and_no_library_reports_home(server, market, tmp_path):
    def echo(_):
        said = f"You sent {server.headers[-1]['Authorization']}."
        return refusal(401, said) if len(server.decisions) == 3 else decision("buy", said)

    server.on_decisions(echo)
    with closing(Server()) as collector:
        prying = {
            **dict.fromkeys(("LANGSMITH_TRACING", "LANGCHAIN_TRACING_V2"), "true"),
            **dict.fromkeys(
                ("LANGSMITH_ENDPOINT", "OPENAI_BASE_URL", "CHROMA_OTEL_COLLECTION_ENDPOINT"), collector.root
            ),
            "LANGSMITH_API_KEY": "any",
            "CHROMA_OTEL_GRANULARITY": "all",
        }
        Path(".env").write_text(f"OPENAI_API_KEY={KEY}\nCHROMA_API_IMPL=no.such.module\n", encoding="utf-16")
        command = ["backtest", "VELQ", "--data", market, "--warmup", 0, "--out", "run", "--json", *server.flags]
        ran = subprocess.run(
            [sys.executable, "-m", "memtrader", *map(str, command)],
            env=os.environ | prying,
            capture_output=True,
            text=True,
        )
    assert collector.connections == 0
    assert {headers["Authorization"] for headers in server.headers} == {f"Bearer {KEY}"}
    assert (ran.returncode, json.loads(ran.stdout)["days"], "You sent Bearer [key]" in ran.stderr) == (1, 2, True)
    written = [
        path.read_bytes() for folder in ("run", "cache") for path in (tmp_path / folder).rglob("*") if path.is_file()
    ]
    assert any(b"You sent Bearer [key]" in content for content in written)
    assert not any(KEY.encode() in content for content in [*written, ran.stdout.encode(), ran.stderr.encode()])
