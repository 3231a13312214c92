"""How an encoder is fine-tuned."""

from pydantic import Field

from memtrader.settings import Section


class FinetuneRecipe(Section):
    """The defaults are FinLMEval's."""

    encoder: str = Field("google-bert/bert-base-uncased", min_length=1)
    epochs: int = Field(3, ge=1)
    learning_rate: float = Field(2e-5, gt=0)
    batch_size: int = Field(48, ge=1)
    weight_decay: float = Field(0.01, ge=0)
    validation: float = Field(0.1, gt=0, lt=1)
    max_tokens: int = Field(512, ge=8)
    seed: int = Field(0, ge=0, lt=2**32)
