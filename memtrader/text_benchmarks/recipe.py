"""How a model is fine-tuned."""

from pydantic import Field

from memtrader.settings import Section


class FinetuneRecipe(Section):
    """The defaults are FinLMEval's."""

    encoder: str = Field("google-bert/bert-base-uncased", min_length=1)
    """The model to start from, of any kind."""
    epochs: int = Field(3, ge=1)
    learning_rate: float = Field(2e-5, gt=0)
    batch_size: int = Field(48, ge=1)
    weight_decay: float = Field(0.01, ge=0)
    validation: float = Field(0.1, gt=0, lt=1)
    max_tokens: int = Field(512, ge=8)
    balance: float = Field(0.5, ge=0, le=1)
    """A label's weight in the loss is its rarity to this power: 0 weighs none, and 1 makes all labels count alike."""
    lora_rank: int = Field(16, ge=1, le=512)
    seed: int = Field(0, ge=0, lt=2**32)


FOR_WRITERS = {"learning_rate": 3e-4, "batch_size": 8}
"""The defaults for a language model or a summarizer."""
