"""Tests the reading of OpenAI's requests, and that OpenAI's and LangChain's clients read the responses."""

import contextlib
import json

import openai
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from langchain_openai import ChatOpenAI
from openai.types.chat import ChatCompletion, ChatCompletionChunk

from memtrader.llm.backend import Chat, Reply
from memtrader.llm.chat_protocol import InvalidChatError, as_chunks, as_completion, read_chat
from memtrader.prompts import CallMessage, Message, ResultMessage, ToolCall
from tests.llm.chats import OPENING, PRICE, TOOLS, TRADE, continued, json_format, named, tool

CALLS = (ToolCall("get_price", '{"ticker": "A"}', "a1"), ToolCall("get_price", '{"ticker": "B"}', "b2"))
REPLY = Reply(tool_calls=CALLS, prompt_tokens=30, output_tokens=12)
WHOLE = {
    "model": "gpt-4",
    "temperature": 1.3,
    "messages": [{"role": "developer", "content": [{"type": "text", "text": "Be brief."}]}, *continued(REPLY)],
    "tools": TOOLS,
    "tool_choice": named("trade"),
    "parallel_tool_calls": False,
    "response_format": json_format(TRADE["function"]["parameters"]),
    "stop": "END",
    "max_tokens": None,
    "max_completion_tokens": 50,
}


def test_every_honoured_field_is_read():
    prompt = (
        Message("system", "Be brief.\n\nYou are a trader."),
        Message("user", "What is the price of VELQ?"),
        CallMessage("assistant", "", CALLS),
        ResultMessage("tool", "41.27", "a1"),
        ResultMessage("tool", "41.27", "b2"),
    )
    own = {"tool_choice": named("trade"), "parallel_tool_calls": False, "stop": ("END",), "max_tokens": 50}
    assert read_chat(WHOLE) == Chat(prompt, TRADE["function"]["parameters"], tools=(PRICE, TRADE), **own)


def test_a_chats_text_shows_its_tools_calls_and_results():
    text = read_chat(WHOLE).text
    assert text.startswith(f"[tools]\n{json.dumps(PRICE)}\n")
    assert '[call b2] get_price({"ticker": "B"})\n\n[tool]\n[result of a1] 41.27' in text


def test_a_late_system_message_is_kept_as_a_users():
    chat = read_chat({"messages": [*OPENING, {"role": "system", "content": "Hurry."}]})
    assert chat.prompt[-1] == Message("user", "Hurry.")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"n": 2}, "n: Input should be 1"),
        ({"messages": []}, "messages: List should have at least 1"),
        ({"messages": [{"role": "user", "content": [{"type": "image_url"}]}]}, "messages.0.content: only text parts"),
        ({"messages": [{"role": "user", "content": "\ud800"}]}, "surrogate"),
        ({"messages": continued(REPLY)[:-1]}, "The tool call b2 must be followed"),
        ({"messages": [*OPENING, continued(REPLY)[-1]]}, "messages.2: Its tool_call_id names no call"),
        ({"audio": {"voice": "alloy"}}, "audio is not supported"),
        ({"functions": [PRICE["function"]]}, "Use tools instead"),
        ({"tools": [{"type": "custom"}]}, "tools.0.type"),
        ({"tools": [PRICE, PRICE]}, "the same name"),
        ({"tools": [tool("f", "", {"x": 3})]}, "tools.0.function.parameters: This is not a JSON schema"),
        ({"tool_choice": "required"}, "tool_choice"),
        ({"tools": TOOLS, "tool_choice": named("other")}, "tool_choice"),
        ({"response_format": {"type": "json_schema"}}, "json_schema: Field required"),
        ({"max_tokens": 0}, "max_tokens"),
    ],
)
def test_a_bad_request_is_refused_with_its_place_and_cause(change, message):
    with pytest.raises(InvalidChatError, match=message):
        read_chat({"messages": OPENING} | change)


@pytest.mark.parametrize("depth", [100, 240, 900, 5000])
def test_a_deeply_nested_schema_raises_nothing_else(depth):
    schema = {}
    for _ in range(depth):
        schema = {"items": schema}
    with contextlib.suppress(InvalidChatError):
        assert read_chat({"messages": OPENING, "response_format": json_format(schema)}).schema == schema


ANY_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["type", "name", "text"]), inner),
    max_leaves=4,
)


@pytest.mark.slow
@settings(max_examples=400, deadline=None, database=None)
@given(st.data(), ANY_JSON)
def test_any_json_in_any_place_gives_a_chat_or_a_refusal(data, value):
    holder = root = [json.loads(json.dumps(WHOLE))]
    key = 0
    for _ in range(data.draw(st.integers(0, 7))):
        if (inner := holder[key]) and isinstance(inner, dict | list):
            holder, key = (
                inner,
                data.draw(st.sampled_from(list(inner) if isinstance(inner, dict) else range(len(inner)))),
            )
    holder[key] = value
    with contextlib.suppress(InvalidChatError):
        assert read_chat(root[0]).text


@pytest.mark.parametrize(
    ("reply", "reason"), [(REPLY, "tool_calls"), (Reply("Hi"), "stop"), (Reply(truncated=True), "length")]
)
def test_responses_fit_openais_types_and_give_the_finish_reason(reply, reason):
    assert ChatCompletion.model_validate(as_completion(reply, "m")).choices[0].finish_reason == reason
    chunks = [ChatCompletionChunk.model_validate(chunk) for chunk in as_chunks(reply, "m")]
    assert [chunk.choices[0].finish_reason for chunk in chunks] == [None, reason]


def test_openais_and_langchains_clients_read_the_calls_whole_and_streamed(server):
    events = "".join(f"data: {json.dumps(chunk)}\n\n" for chunk in as_chunks(REPLY, "m")) + "data: [DONE]\n\n"
    streamed = (200, events.encode(), {"Content-Type": "text/event-stream"})
    server.intercept = lambda body: streamed if body.get("stream") else (200, as_completion(REPLY, "m"))
    with openai.OpenAI(base_url=server.url, api_key="k").chat.completions.stream(model="m", messages=OPENING) as stream:
        calls = stream.get_final_completion().choices[0].message.tool_calls
    assert [(call.id, call.function.arguments) for call in calls] == [(call.id, call.arguments) for call in CALLS]
    for streaming in (False, True):
        message = (
            ChatOpenAI(model="m", base_url=server.url, api_key="k", streaming=streaming).bind_tools(TOOLS).invoke("Hi")
        )
        assert [(call["id"], call["args"]["ticker"]) for call in message.tool_calls] == [("a1", "A"), ("b2", "B")]
        assert message.usage_metadata["total_tokens"] == 42
        assert read_chat(server.requests[-1]).tools == (PRICE, TRADE)
