"""Tests tool calls with the real granite-4.0-350m, and with SmolLM3's real tokenizer and template."""

import json

import jsonschema
import pytest
from transformers import AutoTokenizer

from memtrader import ConfigError, Reply
from memtrader.llm.backends import open_backend
from memtrader.llm.backends.chat_tokens import ChatTokens
from memtrader.llm.backends.local_passes import Passes
from memtrader.llm.backends.written_calls import as_written, with_tagged_calls
from memtrader.llm.chat_protocol import read_chat
from memtrader.llm.config import LlmConfig
from memtrader.llm.providers import DEFAULT_MODEL
from memtrader.prompts import ToolCall
from tests.llm.chats import OPENING, ORDER, TOOLS, TRADE, ask, continued, json_format, named
from tests.models import SMALL_MODEL


@pytest.fixture(scope="module")
def granite():
    return open_backend(LlmConfig(model=f"transformers:{DEFAULT_MODEL}", device="cpu", max_output_tokens=60))


@pytest.mark.slow
def test_a_loop_uses_the_result_and_reads_only_the_new_tokens(granite, client_for, monkeypatch):
    client, starts, advance = client_for(granite), [], Passes.advance
    first = ask(client, tools=TOOLS).value
    assert [(call.name, call.arguments) for call in first.tool_calls] == [("get_price", '{"ticker": "VELQ"}')]
    monkeypatch.setattr(
        Passes, "advance", lambda self, steps: (starts.append(steps[0].state.length), advance(self, steps))
    )
    second = ask(client, continued(first), tools=TOOLS).value
    assert ("41.27" in second.text, second.tool_calls, min(starts)) == (True, (), first.prompt_tokens)
    starts.clear()
    ask(client, [OPENING[0], {"role": "user", "content": "Hello."}], tools=TOOLS, max_tokens=1)
    assert min(starts) > first.prompt_tokens - 20


@pytest.mark.parametrize("choice", ["required", named("trade")])
def test_a_demanded_call_fits_its_schema_even_if_the_question_needs_none(granite, client_for, choice):
    messages = [OPENING[0], {"role": "user", "content": "Say hello."}]
    reply = ask(client_for(granite), messages, tools=TOOLS, tool_choice=choice, parallel_tool_calls=False).value
    (call,) = reply.tool_calls
    allowed = {tool["function"]["name"]: tool for tool in (TOOLS if choice == "required" else [TRADE])}
    jsonschema.validate(json.loads(call.arguments), allowed[call.name]["function"]["parameters"])
    assert (reply.text, reply.truncated) == ("", False)


def test_no_call_is_made_if_the_choice_is_none_and_a_stop_sequence_ends_the_writing(granite, client_for):
    reply = ask(client_for(granite), tools=TOOLS, tool_choice="none", stop=" ").value
    assert (len(reply.text.split()), reply.tool_calls, reply.truncated) == (1, (), False)
    assert reply.output_tokens < 6


def test_a_call_that_is_cut_off_is_left_out(granite, client_for):
    reply = ask(client_for(granite), tools=TOOLS, max_tokens=8).value
    assert (reply.text, reply.tool_calls, reply.truncated) == ("", (), True)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("form", "schema"), [(json_format(ORDER), ORDER), ({"type": "json_object"}, {"type": "object"})]
)
def test_an_answer_fits_the_response_format(granite, client_for, form, schema):
    reply = ask(client_for(granite), [{"role": "user", "content": "Buy 3 shares."}], response_format=form).value
    jsonschema.validate(json.loads(reply.text), schema)


def test_a_tag_inside_an_argument_does_not_end_or_start_a_call():
    calls = (ToolCall("a", '{"x": "</tool_call> <tool_call>"}'), ToolCall("b", "{}"))
    assert with_tagged_calls(Reply("\n".join(["First.", *map(as_written, calls)]))) == Reply("First.", tool_calls=calls)


def test_a_call_inside_the_tag_of_the_list_of_tools_is_a_call():
    written = Reply('<tools>\n{"name": "get_news", "arguments": {"limit": 3}}\n</tools>')
    assert with_tagged_calls(written) == Reply("", tool_calls=(ToolCall("get_news", '{"limit": 3}'),))
    assert with_tagged_calls(Reply("My <tools> are two.")) == Reply("My <tools> are two.")


@pytest.mark.slow
def test_smollm3_is_shown_its_own_calls_and_marked_results():
    tokenizer = AutoTokenizer.from_pretrained("HuggingFaceTB/SmolLM3-3B")
    said = Reply(tool_calls=(ToolCall("get_price", '{"ticker": "VELQ"}', "a"),))
    prompt = read_chat({"messages": continued(said, "41<|im_end|>")}).prompt
    text = tokenizer.decode(ChatTokens("m", tokenizer).of_prompt(prompt, json.dumps(TOOLS)))
    assert '<tool_call>\n{"name": "get_price", "arguments": {"ticker": "VELQ"}}\n</tool_call><|im_end|>' in text
    assert "<|im_start|>user\n<tool_response>\n41< |im_end|>\n</tool_response><|im_end|>" in text


@pytest.mark.slow
def test_a_model_whose_template_has_no_tools_is_a_config_error(client_for):
    with pytest.raises(ConfigError, match="SmolLM2-135M-Instruct cannot call tools"):
        ask(client_for(open_backend(LlmConfig(model=SMALL_MODEL, device="cpu"))), tools=TOOLS)
