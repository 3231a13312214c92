"""OpenAI, and any server that speaks its chat protocol, through LangChain."""

import os
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from pydantic import SecretStr

from memtrader.errors import ConfigError, ModelError
from memtrader.llm.backend import Generation, Reply
from memtrader.llm.config import LlmConfig

if TYPE_CHECKING:
    from langchain_openai import ChatOpenAI

OPENAI_URL = "https://api.openai.com/v1"
ADVICE = {
    401: "Check the key in {key}.",
    403: "Check that the key in {key} may use this model.",
    404: "Check the model's name and llm.base_url, which usually ends in /v1.",
    429: "Wait, or check the account's quota.",
}


class OpenAIBackend:
    def __init__(self, name: str, config: LlmConfig) -> None:
        self._name = name
        self._config = config
        # The address is always explicit, or variables in the environment could reroute calls behind the cache's back.
        self._url = (config.base_url or OPENAI_URL).rstrip("/")
        self._key = os.environ.get(config.api_key_env, "").strip()
        if not self._key and self._url == OPENAI_URL:
            raise ConfigError(f"openai:{name} needs a key in {config.api_key_env}, or your own server in llm.base_url.")

    def identity(self) -> Mapping[str, str]:
        return {
            "provider": "openai",
            "address": self._url,
            "model": self._name,
            "temperature": str(self._config.temperature),
            "max_output_tokens": str(self._config.max_output_tokens),
        }

    def generate(self, requests: Sequence[Generation]) -> Iterator[Reply]:
        return map(self._generate, requests)

    def _generate(self, request: Generation) -> Reply:
        import openai

        # LangChain raises on a truncated reply if it knows of the schema, so the schema goes past it.
        body: dict[str, Any] = {}
        if request.schema:
            json_schema = {"name": "answer", "strict": True, "schema": request.schema}
            body["response_format"] = {"type": "json_schema", "json_schema": json_schema}
        try:
            message = self._chat.invoke([(m.role, m.content) for m in request.prompt], extra_body=body)
        except openai.APIStatusError as error:
            advice = ADVICE.get(error.status_code, "").format(key=self._config.api_key_env)
            raise self._error(f"answered {error.status_code}", error, advice) from None
        except openai.APITimeoutError as error:
            raise self._error("did not answer in time", error, "Raise llm.timeout if it is just slow.") from None
        except openai.APIConnectionError as error:
            raise self._error("could not be reached", error, "Check that it is running.") from None
        except (openai.OpenAIError, ValueError, TypeError, LookupError, AttributeError) as error:
            raise self._error("did not send a chat completion", error, "Check llm.base_url.") from None
        usage = message.usage_metadata
        return Reply(
            # JSON can carry half of a surrogate pair, which no file or terminal accepts.
            text=str(message.text).encode(errors="replace").decode(),
            truncated=message.response_metadata.get("finish_reason") == "length",
            prompt_tokens=usage["input_tokens"] if usage else 0,
            output_tokens=usage["output_tokens"] if usage else 0,
        )

    def _error(self, what: str, cause: Exception, advice: str) -> ModelError:
        detail = " ".join(str(cause).split())
        if self._key:
            detail = detail.replace(self._key, "[key]")
        return ModelError(f"The server at {self._url} {what} for {self._name} ({detail[:300]}). {advice}".strip())

    @cached_property
    def _chat(self) -> "ChatOpenAI":
        from langchain_openai import ChatOpenAI

        return ChatOpenAI(
            model=self._name,
            base_url=self._url,
            api_key=SecretStr(self._key or "none"),
            temperature=self._config.temperature,
            max_completion_tokens=self._config.max_output_tokens,
            timeout=self._config.timeout,
            max_retries=self._config.retries,
            use_responses_api=False,
        )
