from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from memtrader.llm.config import Address, KeyName, ModelName, Money, Options
from memtrader.settings import Section

Mode = Literal["calibrated", "generate"]
Stance = Literal["seeking", "averse"]
Preset = Literal["compact", "full", "classic"]


class AgentConfig(Section):
    preset: Preset | None = None
    """`compact`, `full` or `classic`. Unset means `compact` in `calibrated` mode, and `full` in the other."""
    mode: Mode | None = None
    """`calibrated` or `generate`. Unset means `calibrated` for `transformers`, and `generate` for the others."""
    persona: str = "You are a careful trader who weighs the evidence before acting."
    """Opens the decision prompt."""
    risk: Stance | Literal["adaptive"] = "adaptive"
    """`seeking`, `averse`, or `adaptive`: averse while the agent's own return over three days is negative."""
    prior_days: int = Field(20, ge=0)
    """`calibrated`: the prior is a moving mean over about this many earlier days. At 0 it stays as it starts."""
    write_reason: bool = True
    """`calibrated`: have the model word its reason. False is faster, and changes no action and no citation."""
    mask: bool = False
    """Hide the company's name, its ticker and dates in every prompt, so that a model cannot recall those days."""
    mask_words: tuple[Annotated[str, Field(min_length=1)], ...] = ()
    """With `mask`, further words to hide, such as products and people."""
    placebo: bool = False
    """A control: the agent learns from a random earlier outcome in place of each true one."""
    horizon: int = Field(1, ge=1)
    """A decision's outcome runs from its fill to this many closes later."""
    feedback: Literal["horizon", "earned"] = "horizon"
    """What judges a decision: the stock's return over the `horizon`, or what the position `earned` to the next fill."""
    leading_documents: int = Field(3, ge=0)
    """How many of today's documents have a reserved place in the prompt."""
    prompt_tokens: int = Field(1400, ge=1)
    """The decision prompt's budget. The lowest-scored memories are dropped to meet it."""
    extended_reflection_every: int = Field(10, ge=0)
    """The model writes an extended reflection after this many reflections. 0 means never."""


class IntakeConfig(Section):
    model: ModelName | None = None
    """Another `provider:name` for sentiment and summaries. It shares the limits of `[llm]`."""
    base_url: Address | None = None
    """That model's address. Unset means `llm.base_url` if the provider is the same, or else the provider's own."""
    api_key_env: KeyName | None = None
    """The variable that holds its key. Unset means `llm.api_key_env` if the server is the same."""
    options: Options = Field(default_factory=dict)
    """As `llm.options`, for that model."""
    prompt_price: Money | None = None
    """Its price for a million prompt tokens."""
    output_price: Money | None = None
    """Its price for a million output tokens."""
    sentiment: bool = True
    """Label the news that came without a sentiment."""
    sentiment_model: Path | None = None
    """The folder of a fine-tuned model, which then gives those labels in place of the language model."""
    summarize: bool = True
    """Summarize long documents. If false, their key facts are quoted or, with `ranking = "words"`, their opening."""
    ranking: Literal["words", "meaning"] = "words"
    """How telling news and repeats are found: by English `words`, or by `meaning`, with the embedder."""
    label_together: bool = False
    """Label a ticker's news of the day in one request, and not in one each."""
    max_news: int = Field(8, ge=0)
    """The most news items remembered per ticker and day."""
    max_labelled: int | None = Field(None, ge=1)
    """Of those, only so many of the best get a sentiment label. Unset means all."""
    long_tokens: int = Field(200, ge=20)
    """A document with more tokens than this is long."""
    fact_tokens: int = Field(350, ge=20)
    """How much is quoted of a long report, announcement or call. Of long news it is `long_tokens`."""
    chunk_tokens: int = Field(1200, ge=300)
    """How much of a long document one request holds."""
