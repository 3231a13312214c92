"""Anthropic's own API. Its OpenAI-compatible one ignores schemas."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

from memtrader.llm.backend import Generation
from memtrader.llm.backends.served import ServedBackend, Terms, as_messages
from memtrader.llm.extras import check_options, require

if TYPE_CHECKING:
    from langchain_anthropic import ChatAnthropic
    from langchain_core.messages import AIMessage


class AnthropicBackend(ServedBackend):
    def _ask(self, request: Generation, terms: Terms) -> "AIMessage":
        chat, arguments = self._chat, dict[str, Any](temperature=terms.temperature)
        if terms.schema:
            from anthropic import transform_schema

            # The API refuses keywords such as maxLength. This moves them into descriptions.
            schema = transform_schema(dict(terms.schema))
            arguments["output_config"] = {"format": {"type": "json_schema", "schema": schema}}
        return chat.invoke(as_messages(request), **arguments)

    @cached_property
    def _chat(self) -> "ChatAnthropic":
        require("anthropic")
        from langchain_anthropic import ChatAnthropic

        check_options(self._config.options, ChatAnthropic)
        settings: dict[str, Any] = {
            "model": self.server.name,
            "base_url": self.server.address,
            "api_key": self.server.key or "none",
            "max_tokens": self._config.max_output_tokens,
            "timeout": self.server.timeout,
            "max_retries": 0,
        }
        return ChatAnthropic(**self._config.options | settings)
