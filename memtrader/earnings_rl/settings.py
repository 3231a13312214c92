"""The terms on which a policy trades, and the settings of its training. PPO's defaults are the paper's."""

from typing import Any, Literal

from pydantic import Field, model_validator

from memtrader.settings import Section

WINDOWED = ("gru", "transformer")
"""The policies that read a window of several observations at each step."""


class TradingTerms(Section):
    allow_short: bool = False
    account: Literal["whole", "paper"] = "whole"
    """The `whole` account trades all of its cash at once. The `paper` one has 10,000, and trades one share a step."""
    cost_bps: float = Field(default_factory=lambda chosen: 0.0 if chosen["account"] == "paper" else 5.0, ge=0, le=1000)


class Recipe(TradingTerms):
    policy: Literal["mlp", "gru", "transformer", "recurrent"] = "mlp"
    encoder: str = Field("sentence-transformers/all-MiniLM-L6-v2", min_length=1)
    reward: Literal["shaped", "profit"] = "shaped"
    context: int = Field(5, ge=0, le=1000)
    """The number of earlier sentences whose mean embedding the policy sees beside the current sentence."""
    window: int = Field(8, ge=1, le=256)
    """The number of recent observations that the GRU and the transformer read at each step."""
    steps: int = Field(409_600, ge=1)
    patience: int = Field(10, ge=0)
    """Training stops once this many updates earn no more than the same number before them. 0 never stops early."""
    validation: float = Field(0.2, ge=0, lt=1)
    """The share of the training calls that is held out to choose the checkpoint. The latest calls are held out."""
    envs: int = Field(8, ge=1, le=256)
    rollout: int = Field(2048, ge=2, le=65_536)
    """The number of steps between two PPO updates, summed over all the environments."""
    learning_rate: float = Field(3e-4, gt=0, le=1)
    weight_decay: float = Field(default_factory=lambda chosen: 10.0 * (chosen["reward"] == "profit"), ge=0, le=100)
    """The weight decay of the input layers, which could otherwise memorize the training sentences."""
    gamma: float = Field(default_factory=lambda chosen: 0.5 if chosen["reward"] == "profit" else 0.99, ge=0, le=1)
    """The discount factor. It is low for `profit`: over a long horizon, price noise would drown a trade's cost."""
    gae_lambda: float = Field(0.95, ge=0, le=1)
    batch_size: int = Field(64, ge=2)
    epochs: int = Field(10, ge=1)
    seed: int = Field(0, ge=0, lt=2**31)

    @model_validator(mode="before")
    @classmethod
    def _given_steps_are_all_taken(cls, given: Any) -> Any:
        return {"patience": 0, **given} if isinstance(given, dict) and "steps" in given else given
