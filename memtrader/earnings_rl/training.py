"""Chooses the calls to learn from, and starts or resumes a policy's training."""

import logging
import os
from collections.abc import Sequence
from datetime import date
from pathlib import Path

from filelock import FileLock, Timeout

from memtrader.earnings_rl.encoder import SentenceEncoder
from memtrader.earnings_rl.features import Episode
from memtrader.earnings_rl.policy_folder import CHECKPOINT, RECORD, RELEASE_0_1, PolicyRecord
from memtrader.earnings_rl.prepared import PreparedCall, estimated_share
from memtrader.earnings_rl.settings import Recipe
from memtrader.errors import ConfigError, DataError
from memtrader.files import cache_folder
from memtrader.llm.cache import content_key
from memtrader.llm.extras import require
from memtrader.llm.session import OnProgress

TRAINING_SHARE = 0.8
log = logging.getLogger(__name__)


def training_calls(calls: Sequence[PreparedCall], until: date | None) -> list[PreparedCall]:
    """Return the calls up to `until`, or by default about the first 80%, without splitting the calls of one day."""
    days = [call.starts_at.date() for call in calls]
    if until is None:
        changes = [n for n in range(1, len(days)) if days[n] > days[n - 1]]
        if not changes:
            raise DataError(f"All the calls are on {days[0]}, so none is left to test on. Add others, or pass --until.")
        until = days[min(changes, key=lambda n: abs(n - TRAINING_SHARE * len(days))) - 1]
    if until < min(days):
        raise ConfigError(f"--until {until} leaves no call to learn from. The first is on {min(days)}.")
    return [call for call, day in zip(calls, days, strict=True) if day <= until]


def train(
    calls: Sequence[PreparedCall], sources: Sequence[Path], recipe: Recipe, out: Path, progress: OnProgress
) -> PolicyRecord:
    if recipe.rollout % recipe.envs or recipe.rollout % recipe.batch_size:
        raise ConfigError(f"--rollout {recipe.rollout} must be a multiple of both --envs and --batch-size.")
    is_begun = (out / CHECKPOINT).is_file() and not (out / RECORD).exists()
    if out.exists() and not is_begun and (not out.is_dir() or any(out.glob("[!.]*"))):
        raise ConfigError(f"{out} already exists and is never overwritten. Choose another --out.")
    require_libraries()
    encoder = SentenceEncoder(recipe.encoder)
    record = PolicyRecord(
        recipe=recipe,
        encoder_revision=encoder.revision,
        sources=[os.path.relpath(source.resolve(), out.resolve()) for source in sources],
        calls={call.call: call.fingerprint for call in calls},
        trained_until=max(call.ends_at for call in calls),
        estimated_share=estimated_share(calls),
    )
    try:
        with FileLock(cache_folder() / "locks" / content_key(str(out.resolve()))[:20], blocking=False):
            from memtrader.earnings_rl import checkpoints, ppo

            if is_begun:
                record = _resumed(checkpoints.checkpoint_record(out), record, out)
            vectors = encoder.embed(calls, progress)
            episodes = [Episode.of(*pair, recipe.context) for pair in zip(calls, vectors, strict=True)]
            out.mkdir(parents=True, exist_ok=True)
            return ppo.learn(episodes, record, out, progress)
    except Timeout:
        raise ConfigError(f"Another training is writing to {out}. Wait for it, or choose another --out.") from None


def require_libraries() -> None:
    require("local", "rl", what="Reinforcement learning")


def _resumed(begun: PolicyRecord, wanted: PolicyRecord, out: Path) -> PolicyRecord:
    """Return the wanted record with a stopped training's progress. Only `steps` and `patience` may differ."""
    # The command that began a training in release 0.1 must resume it, although some defaults have changed since.
    left_out = RELEASE_0_1.keys() - wanted.recipe.model_fields_set - {"account", "patience"}
    inherited = {key: RELEASE_0_1[key] for key in left_out if getattr(begun.recipe, key) == RELEASE_0_1[key]}
    wanted.recipe = wanted.recipe.model_copy(update=inherited)
    before, now = begun.recipe.model_dump(exclude={"steps", "patience"}), wanted.recipe.model_dump()
    changed = [f"--{name.replace('_', '-')} {value}" for name, value in before.items() if now[name] != value]
    changed += ["other calls"] * (begun.calls != wanted.calls)
    changed += ["another version of its encoder"] * (not changed and begun.encoder_revision != wanted.encoder_revision)
    if changed:
        raise ConfigError(
            f"{out} holds an unfinished training with {changed[0]}. Repeat that, or choose another --out."
        )
    log.info("Going on from step %d.", begun.steps)
    so_far = {"updates": begun.updates, "kept_steps": begun.kept_steps}
    return wanted.model_copy(update={**so_far, "resumed_at": [*begun.resumed_at, begun.steps]})
