"""Holds a model server's address and API key, and turns its libraries' exceptions into errors with advice."""

import os
import re
from collections.abc import Callable
from concurrent.futures import wait
from difflib import get_close_matches
from typing import Any, TypeVar
from urllib.parse import parse_qsl, urlsplit

from pydantic import ValidationError

from memtrader.errors import ConfigError, ModelError
from memtrader.keys import SHORTEST_KEY, read_key, without_keys
from memtrader.llm.config import EmbeddingsConfig, LlmConfig
from memtrader.llm.dispatch import RequestRefusedError, TransientServerError, in_background
from memtrader.llm.faults import Fault, is_a
from memtrader.llm.providers import AZURE_ENDPOINT, PROVIDERS, Provider, provider_of, split_model

T = TypeVar("T")
AZURE_VERSION = "2024-10-21"
TOO_LONG = "Give the model a longer context, or lower agent.prompt_tokens and intake.chunk_tokens."


class Server:
    def __init__(self, config: LlmConfig | EmbeddingsConfig, section: str, timeout: float) -> None:
        """`section` is the config section that holds the server's address, which error messages refer to."""
        self.provider, self.name = split_model(config.model)
        self.usual = provider_of(config.model)
        self.address = _address(given, self.usual) if (given := config.base_url) else self.usual.address
        self.query = dict(parse_qsl(urlsplit(given or "").query))
        """The query parameters of the base URL, which can only be Azure's `api-version`."""
        self.key_name = config.api_key_env or self.usual.key or f"{self.provider.upper()}_API_KEY"
        self.timeout = timeout
        self._key_was_named = config.api_key_env is not None
        self._section = section
        self._was_reached = False
        self._has_replied = False

    @property
    def key(self) -> str:
        return read_key(self.key_name)

    @property
    def is_providers_own(self) -> bool:
        return self.address == self.usual.address

    def whereabouts(self) -> dict[str, Any]:
        """Return the address and API key as the keyword arguments that most LangChain models take."""
        given = {"base_url": self.address, "api_key": self.key}
        if self.provider == "azure_openai" and self.address:
            version = self.query.get("api-version") or os.environ.get("OPENAI_API_VERSION")
            endpoint = self.address.partition("/openai")[0]
            given = {"azure_endpoint": endpoint, "api_key": self.key, "api_version": version or AZURE_VERSION}
        return {name: value for name, value in given.items() if value}

    def http_arguments(self) -> dict[str, Any]:
        """Return the time-out and authorization header as keyword arguments for an httpx client."""
        return {"timeout": self.timeout, "headers": {"Authorization": f"Bearer {self.key}"} if self.key else {}}

    def prepare(self, connect: Callable[[], object]) -> None:
        """Raise ConfigError now for a missing key or package or a wrong option, and not at the first request."""
        is_needed = self._key_was_named or (self.usual.key and (self.is_providers_own or self.usual.needs_address))
        if self.usual.needs_address and not self.address:
            raise ConfigError(
                f"{self.provider}:{self.name} needs your resource's endpoint in {self._section}.base_url, such as "
                f"{AZURE_ENDPOINT}"
            )
        if not self.key and is_needed:
            own = "" if self._key_was_named else f" A server of your own goes in {self._section}.base_url."
            raise ConfigError(
                f"{self.provider}:{self.name} needs a key in {self.key_name}. Set it in the environment, or in a file "
                f".env in the folder where you run memtrader.{own}"
            )
        try:
            connect()
        except ConfigError:
            raise
        except Exception as error:  # Each provider's library has errors of its own.
            raise ConfigError(f"{self.provider}:{self.name} cannot be set up: {self._unready(error)}") from None

    def request(self, send: Callable[[], T]) -> T:
        """Call `send` with a deadline and with LangSmith tracing off. The library's exceptions pass through."""
        from langsmith import tracing_context

        def untraced() -> T:
            with tracing_context(enabled=False):
                return send()

        # The libraries' time-outs apply to each read, so a server that trickles bytes would never trigger them.
        future = in_background(untraced)
        if not wait([future], self.timeout + 1).done:
            raise TimeoutError("no whole reply")
        self._was_reached = self._was_reached or not is_a(future.exception(), "ConnectError")
        self._has_replied = self._has_replied or future.exception() is None
        return future.result()

    def clean(self, text: str) -> str:
        """Make a server's text safe to store, by hiding API keys and replacing unpaired surrogates."""
        own = [self.key] if len(self.key) >= SHORTEST_KEY else []
        return without_keys(text, *own).encode(errors="replace").decode()

    def fault(self, error: Exception) -> ModelError:
        found = Fault.of(error)
        what, advice, passes = self._diagnosis(found)
        fault = f"The server {f'at {self.address}' if self.address else f'of {self.provider}'} {what}"
        message = f"{fault} for {self.name} ({self._said(found.message) or type(error).__name__}). {advice}".strip()
        if passes:
            return TransientServerError(f"{fault}.", message, found.wait)
        return RequestRefusedError(message) if found.is_refusal else ModelError(message)

    def _unready(self, error: Exception) -> str:
        if isinstance(error, ValidationError):  # Its text quotes the arguments, the key among them.
            problem = error.errors()[0]
            return self._said(" ".join([*map(str, problem["loc"]), problem["msg"]]))
        if re.search(r"Unsupported provider|Provider .* is not supported", str(error)):
            near = get_close_matches(self.provider, PROVIDERS, n=1)
            listed = " ".join(str(error).partition(":")[2].split())
            return f"there is no such provider. {f'Did you mean {near[0]}?' if near else f'LangChain has: {listed}'}"
        return self._said(str(error))

    def _said(self, text: str) -> str:
        return " ".join(without_keys(text, self.key).encode(errors="replace").decode().split())[:300]

    def _diagnosis(self, fault: Fault) -> tuple[str, str, bool]:
        """Return what went wrong, advice for the user, and whether a retry may help."""
        address = f"{self._section}.base_url"
        if fault.lacks_credit:
            return f"answered {fault.status or 'with an error'}", "Check the account's credit.", False
        if status := fault.status:
            if fault.is_too_long and fault.is_refusal:
                return f"answered {status}", TOO_LONG, False
            finding = {
                "openai": f"Check the model's name and {address}, which usually ends in /v1.",
                "ollama": f"Check the model's name and {address}, or run: ollama pull {self.name}",
            }
            # Some of LangChain's providers look for their key under another name than their own.
            is_known = self.key or self.usual.address
            key = f"the key in {self.key_name}" if is_known else "the provider's key"
            advices = {
                401: f"Check {key}{', which is not set' if is_known and not self.key else ''}.",
                403: f"Check that {key} may use this model.",
                404: finding.get(self.provider, f"Check the model's name and {address}."),
                429: "Lower llm.concurrency, or set llm.requests_per_minute.",
            }
            passes = status in (408, 409, 429) or (status >= 500 and status != 501)
            return f"answered {status}", advices.get(401 if fault.is_wrong_key else status, ""), passes
        if fault.is_a("TimeoutError", "TimeoutException", "Timeout", "ModelTimeoutError"):
            advice = "If it is just slow, raise llm.timeout or lower llm.concurrency."
            return f"did not answer within {self.timeout:g} s", advice, True
        if fault.is_a("ConnectError"):
            # A server that was reached before may be restarting. Otherwise the address is probably mistyped.
            return "could not be reached", f"Check that it is running, and {address}.", self._was_reached
        if fault.is_a("TransportError", "ConnectionError", "ModelConnectionError"):
            return "dropped the connection", "", True
        # Gateways report their own faults with status 200, but so does any web page at a wrong address.
        if self._has_replied or getattr(fault.error, "is_retryable", False):
            return "sent no usable reply", "", True
        return "sent no usable reply", f"Check {address}.", False


def _address(given: str, provider: Provider) -> str:
    """Normalize a base URL, which users may give as a bare host or as the full URL of an endpoint."""
    address = given.partition("?")[0].rstrip("/").removesuffix("/chat/completions")
    if provider.path and not re.search(r"/v1(?:beta/openai)?$|/deployments/", address):
        address = address.removesuffix("/openai") + provider.path
    return address.removesuffix("/v1" * provider.adds_v1)
