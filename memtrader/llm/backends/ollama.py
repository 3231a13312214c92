"""The backend for Ollama's native API. Its OpenAI-compatible API cannot set the context size, and truncates prompts."""

from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from memtrader.llm.backend import Generation
from memtrader.llm.backends.completion import Completion
from memtrader.llm.backends.served import RequestTerms, ServedBackend, as_messages
from memtrader.llm.extras import check_options, require
from memtrader.prompts import estimate_tokens

if TYPE_CHECKING:
    from langchain_ollama import ChatOllama


class OllamaBackend(ServedBackend):
    _context = 4096

    def _ask(self, request: Generation, terms: RequestTerms) -> Completion:
        # The context size only grows, because Ollama reloads the model for each new size.
        while self._context < 1.25 * estimate_tokens(request.text) + self.output_limit:
            self._context *= 2
        settings = {
            "num_ctx": self._chat.num_ctx or self._context,
            "num_predict": self.output_limit,
            "temperature": terms.temperature,
            "format": terms.schema,
            "logprobs": bool(terms.top_tokens) or None,
            "top_logprobs": terms.top_tokens or None,
        }
        # LangChain streams by default, and a stream that broke off would look like a complete reply.
        message = self._chat.model_copy(update=settings).invoke(as_messages(request), stream=False)
        completion = Completion.of_message(message)
        # LangChain drops reasoning unless an option asks for it, and then only the token count reveals it.
        is_hidden = completion.tokens.output > 0 and not completion.text
        return replace(completion, has_thought=completion.has_thought or is_hidden)

    @cached_property
    def _chat(self) -> "ChatOllama":
        require("ollama")
        from langchain_ollama import ChatOllama

        check_options(self._config.options, ChatOllama)
        settings: dict[str, Any] = {
            "model": self.server.name,
            "base_url": self.server.address,
            "num_predict": self._config.max_output_tokens,
            "client_kwargs": self.server.http_arguments(),
        }
        return ChatOllama(**self._config.options | settings)
