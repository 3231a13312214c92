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
from memtrader.llm.providers import split_model, with_usual_model
from memtrader.settings import Section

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
    """TOML can hold neither a null nor, once it is read by dotted keys, an empty table."""
    kept = {key: _without_unset(value) if isinstance(value, dict) else value for key, value in options.items()}
    return {key: value for key, value in kept.items() if value not in (None, {})}


ModelName = Annotated[str, AfterValidator(_with_provider)]
Address = Annotated[str, AfterValidator(_plain_address)]
KeyName = Annotated[str, AfterValidator(_variable_name)]
Options = Annotated[dict[str, JsonValue], AfterValidator(_plain_options)]
Money = Annotated[float, Field(ge=0)]


class LlmConfig(Section):
    model: ModelName = "transformers:ibm-granite/granite-4.0-350m"
    """`provider:name`, or a provider alone for a small model of its own. The Models page lists the providers."""
    base_url: Address | None = None
    """The server's address. Unset means the provider's own."""
    api_key_env: KeyName | None = None
    """The variable that holds the key, in the environment or `.env`. Unset means the usual one, as `OPENAI_API_KEY`."""
    temperature: float = Field(0.0, ge=0, le=2)
    """Sampling temperature for written text. 0 always takes the likeliest token."""
    repeat: int = Field(0, ge=0)
    """Another number asks the decisions afresh, and not from the cache. Intake is shared by all repeats."""
    training_cutoff: date | None = None
    """The last day that the model may have read about. Results are split there."""
    max_output_tokens: int = Field(400, ge=1)
    """The most tokens in one reply. While this is 400, a model that uses it all to think gets 4,000 more."""
    options: Options = Field(default_factory=dict)
    """The provider's own settings, such as `reasoning_effort`, passed on as they are."""
    timeout: float = Field(120.0, gt=0, le=86400)
    """Seconds to wait for one reply from a server."""
    retries: int = Field(6, ge=0, le=1000)
    """Further tries after a time-out, a dropped connection, a 429 or a 5xx."""
    concurrency: int = Field(16, ge=1, le=256)
    """The most requests that servers have in hand, or that `transformers` writes replies to, at once."""
    requests_per_minute: float | None = Field(None, ge=0.01)
    """Spaces requests to servers evenly, retries included."""
    prompt_price: Money | None = None
    """The price of a million prompt (input) tokens, in any currency. Unset means the list price, in dollars."""
    output_price: Money | None = None
    """The price of a million output tokens."""
    cached_price: Money | None = None
    """The price of a million prompt tokens that the provider reads from its prefix cache."""
    cache_write_price: Money | None = None
    """The price of a million prompt tokens that it writes there."""
    batch: bool = False
    """Send intake and the text commands through OpenAI's or Anthropic's batch API: half the price, within a day."""
    max_cost: Money | None = None
    """The run stops before its whole cost can pass this. It needs the prices."""
    max_calls: int | None = Field(None, ge=0)
    """The run stops before its calls pass this. Replies from the cache do not count."""
    offline: bool = False
    """Answer only from the cache, and stop at the first request that it lacks."""
    device: str = Field("auto", pattern=r"^(auto|cpu|mps|cuda(:\d+)?)$")
    """`transformers`: `cpu`, `cuda`, `cuda:N` or `mps`. `auto` takes CUDA, then MPS, then the CPU."""
    dtype: Literal["auto", "fastest", "float32", "bfloat16", "float16"] = "fastest"
    """`transformers` and `vllm`: the precision. `auto` is the checkpoint's own on CUDA, and float32 elsewhere.
    `fastest` is the same, but bfloat16 on a processor with instructions for it."""


class EmbeddingsConfig(Section):
    model: str = Field("Xenova/all-MiniLM-L6-v2", min_length=1)
    """A Hugging Face name or folder with `onnx/model.onnx`, or a hosted model, as `openai:text-embedding-3-small`."""
    max_tokens: int = Field(256, ge=8)
    """How much of a text the embedder reads."""
    base_url: Address | None = None
    """A hosted model's address. Unset means the provider's own, and never `llm.base_url`."""
    api_key_env: KeyName | None = None
    """The variable that holds a hosted model's key. Unset means the provider's usual one."""
    prompt_price: Money | None = None
    """A hosted model's price for a million tokens."""


@dataclass(frozen=True)
class ModelSettings:
    """All that a config says about models."""

    jobs: Mapping[str, LlmConfig]
    """For `decisions`, `intake` and, if an encoder does it, `sentiment`."""
    embeddings: EmbeddingsConfig
    prices: Mapping[str, Price]
    prompts: Path | None
    layout: str
    chunk_tokens: int


def difference(then: dict[str, str], now: dict[str, str]) -> str | None:
    """What makes two identities different models, in words."""
    keys = sorted((then.keys() | now.keys()) - set(MAY_CHANGE_IN_MODEL), key=lambda key: (key != "model", key))
    changed = (key for key in keys if then.get(key) != now.get(key))
    return next((f"its {key} was {then.get(key)}, and is now {now.get(key)}" for key in changed), None)
