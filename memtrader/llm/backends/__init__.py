"""One backend per provider. Making one is cheap: heavy libraries and weights load at the first request."""

from memtrader.errors import ConfigError
from memtrader.llm.backend import Backend
from memtrader.llm.backends.openai import OpenAIBackend
from memtrader.llm.backends.transformers import TransformersBackend
from memtrader.llm.config import OWN_BACKEND, LlmConfig, split_model


def open_backend(config: LlmConfig) -> Backend:
    provider, name = split_model(config.model)
    if provider == OWN_BACKEND:
        raise ConfigError(f"{name} is a backend of your own. Pass it from Python as backend=, or set another model.")
    return TransformersBackend(name, config) if provider == "transformers" else OpenAIBackend(name, config)
