"""Saves and restores a training, so that it resumes exactly as if it had not stopped. Nothing is pickled."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save
from sb3_contrib.common.recurrent.type_aliases import RNNStates

from memtrader.earnings_rl.environment import replay_to
from memtrader.earnings_rl.policy_folder import CHECKPOINT, PolicyRecord
from memtrader.errors import DataError

Weights = dict[str, torch.Tensor]
OPTIMIZER, BEST, CARRIED = "optimizer.", "best.", "carried."


def save_checkpoint(model: Any, best: Weights, record: PolicyRecord, folder: Path) -> None:
    moments = model.policy.optimizer.state_dict()["state"]
    tensors = model.policy.state_dict() | {BEST + name: value for name, value in best.items()}
    tensors |= {f"{OPTIMIZER}{n}.{name}": value for n, own in moments.items() for name, value in own.items()}
    tensors |= {f"{CARRIED}{n}": pair[0] for n, pair in enumerate(getattr(model, "_last_lstm_states", ()))}
    envs = json.dumps([env.unwrapped.progress() for env in model.env.envs])
    write_weights(tensors, folder / CHECKPOINT, {"record": record.model_dump_json(), "envs": envs})


def restore(model: Any, folder: Path) -> Weights:
    """Load the folder's checkpoint into the model, and return the best weights so far.

    A checkpoint of release 0.1 does not say how far its episodes had got, so they start again.
    """
    with reading(path := folder / CHECKPOINT), safe_open(path, "pt") as file:
        state, moments = load_file(path), dict[int, Weights]()
        optimizer, best, carried = (_take(state, prefix) for prefix in (OPTIMIZER, BEST, CARRIED))
        for key, value in optimizer.items():
            n, name = key.split(".")
            moments.setdefault(int(n), {})[name] = value
        model.policy.load_state_dict(state)
        model.policy.optimizer.load_state_dict(model.policy.optimizer.state_dict() | {"state": moments})
        if carried:
            model._last_lstm_states = RNNStates(*((carried[n], torch.zeros_like(carried[n])) for n in "01"))
        if envs := json.loads(file.metadata().get("envs", "[]")):
            model.env.reset()  # This seeds the environments now, so that it cannot undo the replay later.
            model._last_obs = np.stack([replay_to(*pair) for pair in zip(model.env.envs, envs, strict=True)])
            model._last_episode_starts = np.array([not each["actions"] for each in envs])
    return best


def checkpoint_record(folder: Path) -> PolicyRecord:
    with reading(folder / CHECKPOINT), safe_open(folder / CHECKPOINT, "pt") as file:
        return PolicyRecord.model_validate_json(file.metadata()["record"])


def write_weights(tensors: Mapping[str, torch.Tensor], path: Path, about: dict[str, str] | None = None) -> None:
    # The actor and the critic share their feature extractor, and safetensors refuses tensors that share memory.
    copies, draft = {name: tensor.clone() for name, tensor in tensors.items()}, path.with_name(f".{path.name}")
    try:
        draft.write_bytes(save(copies, about))
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (SafetensorError, RuntimeError, ValueError, LookupError, TypeError, OSError) as error:
        cause = " ".join(str(error).split())[:200]
        raise DataError(f"{path} is missing or damaged, or does not fit its encoder ({cause}).") from error


def _take(state: Weights, prefix: str) -> Weights:
    return {key.removeprefix(prefix): state.pop(key) for key in list(state) if key.startswith(prefix)}
