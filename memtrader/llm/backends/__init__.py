"""One backend per provider. Making one is cheap, and needs neither its package nor its key."""

from collections.abc import Callable

from memtrader.errors import ConfigError
from memtrader.llm.backend import Backend
from memtrader.llm.backends.anthropic import AnthropicBackend
from memtrader.llm.backends.encoder import EncoderBackend
from memtrader.llm.backends.in_process import TransformersBackend, VllmBackend
from memtrader.llm.backends.langchain import LangChainBackend
from memtrader.llm.backends.ollama import OllamaBackend
from memtrader.llm.backends.openai import OpenAIBackend
from memtrader.llm.config import ENCODER, IN_PROCESS, OWN_BACKEND, LlmConfig, split_model

SERVED: dict[str, Callable[[LlmConfig, str], Backend]] = {
    "openai": OpenAIBackend,
    "ollama": OllamaBackend,
    "anthropic": AnthropicBackend,
}


def open_backend(config: LlmConfig, section: str = "llm") -> Backend:
    provider, name = split_model(config.model)
    if provider == OWN_BACKEND:
        raise ConfigError(f"{name} is a backend of your own. Pass it from Python as backend=, or set another model.")
    if provider == ENCODER:
        return EncoderBackend(config)
    if provider not in IN_PROCESS:
        return SERVED.get(provider, LangChainBackend)(config, section)
    if provider == "vllm" and config.base_url:
        raise ConfigError(
            f"{config.model} runs in this process, so {section}.base_url has no use. For vLLM's server, "
            f"write the model as openai:{name}. Otherwise unset the address: --set {section}.base_url="
        )
    return TransformersBackend(config) if provider == "transformers" else VllmBackend(config)
