"""Reads a trained policy's folder, which holds its weights and a record of its training."""

from dataclasses import dataclass
from math import sqrt
from pathlib import Path
from statistics import fmean, variance
from typing import Any, Self

from pydantic import AwareDatetime, BaseModel, field_validator

from memtrader.earnings_rl.prepared import read_stored
from memtrader.earnings_rl.settings import Recipe
from memtrader.errors import DataError

FORMAT = 1
RECORD = "policy.json"
WEIGHTS = "policy.safetensors"
CHECKPOINT = "checkpoint.safetensors"
RELEASE_0_1 = {"account": "whole", "patience": 0, "validation": 0.0, "weight_decay": 0.0, "gamma": 0.99}
"""Release 0.1's value of each setting that it lacked, or that has another default today."""


class Update(BaseModel):
    steps: int
    mean_reward: float
    """The mean reward per step since the previous PPO update."""
    mean_return: float | None
    """The mean return of the calls that ended since the previous PPO update, or None if no call ended."""
    validation: float | None = None
    """A lower confidence bound of the policy's reward per validation call, or None if no calls are held out."""


class PolicyRecord(BaseModel):
    format: int = FORMAT
    recipe: Recipe
    encoder_revision: str
    sources: list[str]
    """The paths of the prepared calls, relative to the policy's folder."""
    calls: dict[str, str]
    """The fingerprint of each training call, by the call's name."""
    trained_until: AwareDatetime
    estimated_share: float
    updates: list[Update] = []
    resumed_at: list[int] = []
    kept_steps: int | None = None
    """The step count of the checkpoint that did best on the validation calls, whose weights are the ones saved."""

    @field_validator("recipe", mode="before")
    @classmethod
    def _migrated(cls, recipe: Any) -> Any:
        """Write out the settings that a record of release 0.1 leaves out. Later records store every setting."""
        return RELEASE_0_1 | recipe if isinstance(recipe, dict) else recipe

    @property
    def is_flat(self) -> bool:
        """Whether the mean reward has stopped rising: the last `patience` updates gain at most a standard error."""
        count, rewards = self.recipe.patience, [update.mean_reward for update in self.updates]
        if count < 2 or len(rewards) < 2 * count:
            return False
        before, latest = rewards[-2 * count : -count], rewards[-count:]
        return fmean(latest) - fmean(before) <= sqrt((variance(before) + variance(latest)) / count)

    @property
    def steps(self) -> int:
        return self.updates[-1].steps if self.updates else 0


@dataclass(frozen=True)
class TrainedPolicy:
    folder: Path
    record: PolicyRecord

    @classmethod
    def open(cls, folder: Path) -> Self:
        if not (folder / RECORD).is_file():
            if (folder / CHECKPOINT).is_file():
                raise DataError(f"The training in {folder} is not finished. Give its command again to go on.")
            raise DataError(f"{folder} holds no policy. Train one with: memtrader calls train CALLS --out {folder}")
        return cls(folder, read_stored(folder / RECORD, PolicyRecord, FORMAT, "a policy's record"))
