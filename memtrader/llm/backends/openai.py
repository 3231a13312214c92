"""OpenAI, and any server that speaks its chat protocol: vLLM, llama.cpp and others."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from pydantic import SecretStr

from memtrader.llm.backend import Generation
from memtrader.llm.backends.served import ServedBackend, Terms, as_messages

if TYPE_CHECKING:
    from langchain_core.messages import AIMessage
    from langchain_openai import ChatOpenAI


class OpenAIBackend(ServedBackend):
    most_top_tokens = 20

    def _ask(self, request: Generation, terms: Terms) -> "AIMessage":
        # All of it goes past LangChain, which would rename the limit, drop the temperature in silence, and raise on a
        # truncated reply to a schema.
        limit_name = "max_tokens" if terms.old_limit_name else "max_completion_tokens"
        body: dict[str, Any] = {limit_name: self._config.max_output_tokens}
        if terms.temperature is not None:
            body["temperature"] = terms.temperature
        if terms.top_tokens:
            body |= {"logprobs": True, "top_logprobs": terms.top_tokens}
        if terms.schema:
            json_schema = {"name": "answer", "strict": True, "schema": terms.schema}
            body["response_format"] = {"type": "json_schema", "json_schema": json_schema}
        return self._chat.invoke(as_messages(request), extra_body=body | self._config.options)

    def _tokens(self, message: "AIMessage") -> Sequence[Mapping[str, Any]]:
        return (message.response_metadata.get("logprobs") or {}).get("content") or ()

    def _notes(self, message: "AIMessage") -> Iterator[str]:
        # llama.cpp answers to any name, so a user may swap its model and keep the config.
        served, asked = str(message.response_metadata.get("model_name") or ""), self.server.name
        if served and asked.casefold() not in served.casefold():
            yield (
                f"The server answers as {served[:200]}, not as {asked}. The cache and resume know a model by the name "
                "in the config, so change that name whenever the server's model changes."
            )

    @cached_property
    def _chat(self) -> "ChatOpenAI":
        from langchain_openai import ChatOpenAI

        return ChatOpenAI(
            model=self.server.name,
            base_url=self.server.address,
            api_key=SecretStr(self.server.key or "none"),
            timeout=self.server.timeout,
            max_retries=0,
            use_responses_api=False,
        )
