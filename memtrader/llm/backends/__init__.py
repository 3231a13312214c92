"""Opens the backend for a provider or a local model. That is cheap, and needs neither its package nor its API key."""

from pkgutil import resolve_name

from memtrader.errors import ConfigError
from memtrader.llm.backend import Backend
from memtrader.llm.config import LlmConfig
from memtrader.llm.providers import OWN_BACKEND, is_served, provider_of, split_model


def open_backend(config: LlmConfig, section: str = "llm") -> Backend:
    provider, name = split_model(config.model)
    if provider == OWN_BACKEND:
        raise ConfigError(f"{name} is a backend of your own. Pass it from Python as backend=, or set another model.")
    if provider == "vllm" and config.base_url:
        raise ConfigError(
            f"{config.model} runs in this process, so {section}.base_url has no use. For vLLM's server, "
            f"write the model as vllm_server:{name}. Otherwise unset the address: --set {section}.base_url="
        )
    make = resolve_name(f"memtrader.llm.backends.{provider_of(config.model).backend}")
    backend: Backend = make(config, section) if is_served(config.model) else make(config)
    return backend
