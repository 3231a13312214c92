"""What a policy trades under, and how it is trained. PPO's defaults are the paper's."""

from typing import Literal

from pydantic import Field

from memtrader.settings import Section

WINDOWED = ("gru", "transformer")
UNTIL_FLAT = {"steps": 409_600, "patience": 10}
VALIDATION = 0.2
"""A new training's. The recipe's own defaults are what release 0.1 did, whose records lack these keys."""
FOR_PROFIT = {"gamma": 0.5, "weight_decay": 10.0}
"""A position can be changed at every step. Over a long horizon, the price's noise would drown the cost of a trade."""


class TradingTerms(Section):
    cost_bps: float = Field(5.0, ge=0, le=1000)
    allow_short: bool = False
    account: Literal["whole", "paper"] = "whole"
    """`whole` trades all of its cash at once. The paper's has 10,000, and trades one share a step."""


class Recipe(TradingTerms):
    policy: Literal["mlp", "gru", "transformer", "recurrent"] = "mlp"
    encoder: str = Field("sentence-transformers/all-MiniLM-L6-v2", min_length=1)
    reward: Literal["shaped", "profit"] = "shaped"
    context: int = Field(5, ge=0, le=1000)
    """How many earlier sentences the rolling context averages."""
    window: int = Field(8, ge=1, le=256)
    """How many observations the GRU and the transformer read."""
    steps: int = Field(40_960, ge=1)
    patience: int = Field(0, ge=0)
    """It stops early once so many updates are no better than as many before them. 0 never does."""
    validation: float = Field(0.0, ge=0, lt=1)
    """The share of the calls, the latest, that only choose the checkpoint."""
    envs: int = Field(8, ge=1, le=256)
    rollout: int = Field(2048, ge=2, le=65_536)
    """Steps between two updates, over all the environments."""
    learning_rate: float = Field(3e-4, gt=0, le=1)
    weight_decay: float = Field(0.0, ge=0, le=100)
    """Of the first layers, which could otherwise learn each training sentence by heart."""
    gamma: float = Field(0.99, ge=0, le=1)
    gae_lambda: float = Field(0.95, ge=0, le=1)
    batch_size: int = Field(64, ge=2)
    epochs: int = Field(10, ge=1)
    seed: int = Field(0, ge=0, lt=2**31)
