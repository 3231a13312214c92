"""Any other of LangChain's chat models, by its provider's name."""

import json
from functools import cached_property
from typing import TYPE_CHECKING, Any

from memtrader.llm.backend import Generation
from memtrader.llm.backends.served import ServedBackend, Terms, as_messages

if TYPE_CHECKING:
    from langchain_core.language_models import BaseChatModel
    from langchain_core.messages import AIMessage


class LangChainBackend(ServedBackend):
    def _ask(self, request: Generation, terms: Terms) -> "AIMessage":
        import openai
        from langchain_core.messages import AIMessage

        chat = self._chat if terms.temperature is not None else self._chat_without_temperature
        if not terms.schema:
            return chat.invoke(as_messages(request))
        try:
            bound = chat.with_structured_output({"title": "answer", **terms.schema}, include_raw=True)
            answer: Any = bound.invoke(as_messages(request))
        except NotImplementedError:
            raise NotImplementedError("this model takes no schema") from None
        except openai.LengthFinishReasonError as error:  # From the providers that build on OpenAI's client.
            usage = error.completion.usage
            read, written = (usage.prompt_tokens, usage.completion_tokens) if usage else (0, 0)
            return AIMessage(
                error.completion.choices[0].message.content or "",
                response_metadata={"finish_reason": "length"},
                usage_metadata={"input_tokens": read, "output_tokens": written, "total_tokens": read + written},
            )
        message: AIMessage = answer["raw"]
        # Most providers meet a schema by calling a tool, with the object as its arguments.
        calls = [json.dumps(call["args"]) for call in message.tool_calls]
        calls += [call["args"] or "" for call in message.invalid_tool_calls]
        return message.model_copy(update={"content": "\n".join(calls)}) if calls else message

    @cached_property
    def _chat(self) -> "BaseChatModel":
        return self._make(temperature=self._config.temperature)

    @cached_property
    def _chat_without_temperature(self) -> "BaseChatModel":
        return self._make()

    def _make(self, **settings: Any) -> "BaseChatModel":
        from langchain.chat_models import init_chat_model

        settings |= {"max_tokens": self._config.max_output_tokens, "timeout": self.server.timeout, "max_retries": 0}
        settings |= self._config.options | self.server.whereabouts()
        chat: BaseChatModel = init_chat_model(self.server.name, model_provider=self.server.provider, **settings)
        return chat
