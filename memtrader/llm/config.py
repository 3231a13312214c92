from typing import Literal
from urllib.parse import urlsplit

from pydantic import Field, field_validator

from memtrader.settings import Section

PROVIDERS = ("transformers", "openai")
OWN_BACKEND = "python"
"""Stands in a run's config for a backend that was passed as an object."""


def split_model(model: str) -> tuple[str, str]:
    provider, _, name = model.partition(":")
    if provider not in (*PROVIDERS, OWN_BACKEND) or not name.strip():
        raise ValueError(f"write the model as provider:name, where the provider is {' or '.join(PROVIDERS)}")
    return provider, name


class LlmConfig(Section):
    model: str = "transformers:HuggingFaceTB/SmolLM2-360M-Instruct"
    """`provider:name`. The providers are `transformers` and `openai`."""
    temperature: float = Field(0.0, ge=0, le=2)
    """Sampling temperature for written text. 0 always takes the likeliest token."""
    max_output_tokens: int = Field(400, ge=1)
    """The most tokens in one reply. Reasoning models need several thousand."""
    base_url: str | None = None
    """`openai`: the address of a compatible server. Unset means OpenAI itself."""
    api_key_env: str = Field("OPENAI_API_KEY", pattern=r"^[A-Z_][A-Z0-9_]*$")
    """`openai`: the name of the environment variable that holds the key."""
    timeout: float = Field(120.0, gt=0)
    """`openai`: seconds to wait for one reply."""
    retries: int = Field(4, ge=0)
    """`openai`: further tries after a time-out, a dropped connection, a 429 or a 5xx."""
    device: str = Field("auto", pattern=r"^(auto|cpu|mps|cuda(:\d+)?)$")
    """`transformers`: `cpu`, `cuda`, `cuda:N` or `mps`. `auto` takes CUDA, then MPS, then the CPU."""
    dtype: Literal["auto", "float32", "bfloat16", "float16"] = "auto"
    """`transformers`: the precision. `auto` is the checkpoint's own on CUDA, and float32 elsewhere."""

    @field_validator("model")
    @classmethod
    def _names_a_provider(cls, model: str) -> str:
        split_model(model)
        return model

    @field_validator("base_url")
    @classmethod
    def _is_a_plain_address(cls, url: str | None) -> str | None:
        if url is None:
            return None
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname:
            raise ValueError("write the address in full, such as http://127.0.0.1:8000/v1")
        if parts.username or parts.password or parts.query:
            raise ValueError("the address is saved with the run, so keep secrets out of it and use llm.api_key_env")
        return url


class EmbeddingsConfig(Section):
    model: str = "Xenova/all-MiniLM-L6-v2"
    """A Hugging Face name or a folder with `onnx/model.onnx` and `tokenizer.json`. Tokens are mean-pooled."""
    max_tokens: int = Field(256, ge=8)
    """How much of a text the embedder reads."""
