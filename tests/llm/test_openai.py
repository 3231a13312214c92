import pytest

from memtrader import ConfigError, ModelError, Reply
from memtrader.llm.backend import Generation
from memtrader.llm.backends import open_backend
from memtrader.llm.config import LlmConfig
from memtrader.llm.replies import object_schema
from memtrader.prompts import Message
from tests.models import completion

SCHEMA = object_schema({"n": {"type": "integer", "enum": [7]}})
REQUEST = Generation((Message("system", "Rules {x}"), Message("user", "Question")), SCHEMA)


def generate(server, **config):
    (reply,) = open_backend(LlmConfig(model="openai:org/m:7b", base_url=server.url, **config)).generate([REQUEST])
    return reply


def test_the_request_carries_the_messages_a_strict_schema_and_the_key(server, monkeypatch):
    monkeypatch.setenv("MY_KEY", "sk-test")
    assert generate(server, api_key_env="MY_KEY") == Reply('{"n": 7}', prompt_tokens=11, output_tokens=7)
    (body,) = server.requests
    assert (body["model"], body["temperature"], body["max_completion_tokens"]) == ("org/m:7b", 0, 400)
    assert body["messages"] == [{"role": "system", "content": "Rules {x}"}, {"role": "user", "content": "Question"}]
    assert body["response_format"]["json_schema"] == {"name": "answer", "strict": True, "schema": SCHEMA}
    assert server.headers[0]["Authorization"] == "Bearer sk-test"


def test_a_reply_cut_off_by_the_limit_is_marked(server):
    server.intercept = lambda body: completion(None, "length")
    reply = generate(server)
    assert (reply.text, reply.truncated) == ("", True)


@pytest.mark.parametrize(
    ("status", "body", "message"),
    [
        (401, {"error": {"message": "bad key sk-secret"}}, "answered 401.*Check the key in OPENAI_API_KEY"),
        (404, {"error": {"message": "no such model"}}, "answered 404.*no such model.*llm.base_url"),
        (200, {"hello": "world"}, "did not send a chat completion"),
    ],
)
def test_a_refusal_is_named_at_once_and_without_the_key(server, monkeypatch, status, body, message):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-secret")
    server.intercept = lambda _: (status, body)
    with pytest.raises(ModelError, match=message) as raised:
        generate(server)
    assert "sk-secret" not in str(raised.value)
    assert len(server.requests) == 1


def test_a_passing_server_error_is_retried(server):
    server.intercept = lambda _: (500, {}) if len(server.requests) == 1 else None
    assert generate(server).text == '{"n": 7}'


def test_openai_itself_needs_a_key():
    with pytest.raises(ConfigError, match="needs a key in OPENAI_API_KEY"):
        open_backend(LlmConfig(model="openai:any"))
