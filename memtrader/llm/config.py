"""The `[llm]` and `[embeddings]` sections of the config."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Annotated, Literal
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, JsonValue

from memtrader.llm.hub import model_named
from memtrader.llm.meter import Price
from memtrader.llm.providers import DEFAULT_MODEL, split_model, with_usual_embedder, with_usual_model
from memtrader.settings import Section

UNRECORDED = "unrecorded"
"""Stands in a stored identity for a value that its release did not record, and agrees with any value."""
MAY_CHANGE_IN_MODEL = ("address", "max_output_tokens")
_LENGTH = re.compile(r"max_(?:completion_|output_|new_)?tokens|num_predict|n_predict|n|best_of")
_SECRET = re.compile(r"(?:api_?|[_-]|^)key$|(?:^|[_-])token$|secret|password|auth|credentials", re.IGNORECASE)


def _with_provider(model: str) -> str:
    model = with_usual_model(model)
    with suppress(OSError, RuntimeError):  # Not every name can be a path.
        if model and (folder := Path(model).expanduser()).is_dir():
            model = model_named(str(folder.resolve()))
    split_model(model)
    return model


def _plain_address(url: str) -> str:
    parts = urlsplit(url)
    if parts.username or parts.password or not re.fullmatch(r"(api-version=[\w-]+)?", parts.query):
        raise ValueError("the address is saved with the run, so keep secrets out of it and use api_key_env")
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError("write the address in full, such as http://127.0.0.1:8000/v1")
    return url


def _variable_name(name: str) -> str:
    if not re.fullmatch(r"[A-Z_][A-Z0-9_]*", name):
        raise ValueError("it is the name of an environment variable, such as MY_API_KEY, and never the key itself")
    return name


def _plain_options(options: dict[str, JsonValue]) -> dict[str, JsonValue]:
    if name := next(filter(_SECRET.search, _names(options)), None):
        raise ValueError(f"options are saved with the run, so keep {name} out of them and use api_key_env")
    # The caps count on one reply a call, no longer than the limit.
    if name := next((name for name in _names(options) if _LENGTH.fullmatch(name)), None):
        raise ValueError(f"{name} would get round the caps. A call has one reply, of up to llm.max_output_tokens")
    return _without_unset(options)


def _names(value: JsonValue) -> Iterator[str]:
    if isinstance(value, dict):
        yield from value
    for inner in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from _names(inner)


def _without_unset(options: Mapping[str, JsonValue]) -> dict[str, JsonValue]:
    """Drop nulls and empty tables from the options, because neither survives being saved to TOML and read back."""
    kept = {key: _without_unset(value) if isinstance(value, dict) else value for key, value in options.items()}
    return {key: value for key, value in kept.items() if value not in (None, {})}


ModelName = Annotated[str, AfterValidator(_with_provider)]
Address = Annotated[str, AfterValidator(_plain_address)]
KeyName = Annotated[str, AfterValidator(_variable_name)]
Options = Annotated[dict[str, JsonValue], AfterValidator(_plain_options)]
Money = Annotated[float, Field(ge=0)]


class LlmConfig(Section):
    model: ModelName = f"transformers:{DEFAULT_MODEL}"
    """The model, as `provider:name`. A provider alone selects one of its small models. See the Models page."""
    base_url: Address | None = None
    """The address of the model's server. If unset, the provider's usual address is used."""
    api_key_env: KeyName | None = None
    """The variable, in the environment or `.env`, that holds the API key. If unset, the provider's usual one is read,
    such as `OPENAI_API_KEY`."""
    temperature: float = Field(0.0, ge=0, le=2)
    """The sampling temperature for generated text. At 0 the model always takes the likeliest token."""
    repeat: int = Field(0, ge=0)
    """Change this number to get fresh decisions instead of cached ones. All repeats share the cached intake."""
    training_cutoff: date | None = None
    """The last day that the model's training data may cover. Results are split at this date. If unset, a
    memorisation test's finding or the model's published cutoff or release date is used, where there is one."""
    max_output_tokens: int = Field(400, ge=1)
    """The most tokens in one reply. If it is left at 400, a model that spends them on reasoning gets 4,000 more."""
    options: Options = Field(default_factory=dict)
    """Extra settings for the provider, such as `reasoning_effort`, which are passed on unchanged."""
    timeout: float = Field(120.0, gt=0, le=86400)
    """The number of seconds to wait for one reply from a server."""
    retries: int = Field(6, ge=0, le=1000)
    """How many times a request is retried after a time-out, a dropped connection, a 429 or a 5xx."""
    concurrency: int = Field(16, ge=1, le=256)
    """The most requests that are sent to servers at once, or that `transformers` answers at once."""
    requests_per_minute: float | None = Field(None, ge=0.01)
    """The most requests per minute to servers, including retries. They are spaced evenly."""
    prompt_price: Money | None = None
    """The price of a million prompt (input) tokens, in any currency. If unset, the dollar list price is used."""
    output_price: Money | None = None
    """The price of a million output tokens."""
    cached_price: Money | None = None
    """The price of a million prompt tokens that the provider reads from its prompt cache."""
    cache_write_price: Money | None = None
    """The price of a million prompt tokens that the provider writes to its prompt cache."""
    batch: bool = False
    """Send intake and the text commands through OpenAI's or Anthropic's batch API: half the price, within a day."""
    max_cost: Money | None = None
    """The run stops before its total cost can exceed this amount. The model's prices must be known."""
    max_calls: int | None = Field(None, ge=0)
    """The run stops before it makes more model calls than this. Replies from the cache do not count."""
    offline: bool = False
    """Answer only from the cache, and stop at the first request that is not cached."""
    device: str = Field("auto", pattern=r"^(auto|cpu|mps|cuda(:\d+)?)$")
    """The device for `transformers`: `cpu`, `cuda`, `cuda:N` or `mps`. `auto` prefers CUDA, then MPS, then the CPU."""
    dtype: Literal["auto", "fastest", "float32", "bfloat16", "float16", "int8"] = "fastest"
    """The precision for `transformers` and `vllm`. `auto` is the checkpoint's own on CUDA, and float32 elsewhere.
    `fastest` is like `auto`, but uses bfloat16 on a CPU that has instructions for it. `int8` is for `transformers`
    on an x86 CPU: it is quicker and needs less memory, but suits only models of a few billion weights."""


class EmbeddingsConfig(Section):
    model: Annotated[str, AfterValidator(with_usual_embedder)] = Field("Xenova/all-MiniLM-L6-v2", min_length=1)
    """The embedding model: a Hugging Face name or folder with `onnx/model.onnx`, or a hosted model such as
    `openai:text-embedding-3-small`."""
    max_tokens: int = Field(256, ge=8)
    """The most tokens of a text that the embedding model reads. The rest is ignored."""
    base_url: Address | None = None
    """The address of a hosted embedding model. If unset, the provider's own is used, never `llm.base_url`."""
    api_key_env: KeyName | None = None
    """The variable that holds a hosted embedding model's API key. If unset, the provider's usual one is read."""
    prompt_price: Money | None = None
    """The price of embedding a million tokens with a hosted model."""


@dataclass(frozen=True)
class ModelSettings:
    """The settings from a config that a `ModelSession` needs to open its models."""

    jobs: Mapping[str, LlmConfig]
    """The model settings of each job: `decisions`, `intake` and, if an encoder labels the news, `sentiment`."""
    embeddings: EmbeddingsConfig
    prices: Mapping[str, Price]
    prompts: Path | None
    layout: str
    chunk_tokens: int


def difference(then: dict[str, str], now: dict[str, str]) -> str | None:
    """Describe the first difference between two model identities, or return None if they are the same model."""
    keys = sorted((then.keys() | now.keys()) - set(MAY_CHANGE_IN_MODEL), key=lambda key: (key != "model", key))
    if "address" in now:  # A server cannot always say what it serves, and then the run's name scopes its replies.
        keys = [key for key in keys if key != "run" and (key != "revision" or (key in then and key in now))]
    changed = (key for key in keys if then.get(key) not in (now.get(key), UNRECORDED))
    return next((f"its {key} was {then.get(key)}, and is now {now.get(key)}" for key in changed), None)
