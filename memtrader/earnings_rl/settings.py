"""What a policy trades under, and how it is trained. PPO's defaults are the paper's."""

from typing import Literal

from pydantic import Field

from memtrader.settings import Section


class TradingTerms(Section):
    cost_bps: float = Field(5.0, ge=0, le=1000)
    allow_short: bool = False


class Recipe(TradingTerms):
    policy: Literal["mlp", "gru", "transformer"] = "mlp"
    encoder: str = Field("sentence-transformers/all-MiniLM-L6-v2", min_length=1)
    reward: Literal["shaped", "profit"] = "shaped"
    context: int = Field(5, ge=0, le=1000)
    """How many earlier sentences the rolling context averages."""
    window: int = Field(8, ge=1, le=256)
    """How many observations the GRU and the transformer read."""
    steps: int = Field(40_960, ge=1)
    envs: int = Field(8, ge=1, le=256)
    rollout: int = Field(2048, ge=2, le=65_536)
    """Steps between two updates, over all the environments."""
    learning_rate: float = Field(3e-4, gt=0, le=1)
    gamma: float = Field(0.99, ge=0, le=1)
    gae_lambda: float = Field(0.95, ge=0, le=1)
    batch_size: int = Field(64, ge=2)
    epochs: int = Field(10, ge=1)
    seed: int = Field(0, ge=0, lt=2**31)
