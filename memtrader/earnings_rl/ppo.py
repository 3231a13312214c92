"""Trains and plays a policy with Stable-Baselines3. Nothing is pickled, so weights open in any later version."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save
from stable_baselines3 import PPO
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.vec_env import DummyVecEnv

from memtrader.earnings_rl.account import CallAccount
from memtrader.earnings_rl.environment import CallEnv, windowed
from memtrader.earnings_rl.features import Episode
from memtrader.earnings_rl.networks import policy_arguments
from memtrader.earnings_rl.policy_folder import CHECKPOINT, RECORD, WEIGHTS, Record, Update
from memtrader.earnings_rl.settings import Recipe
from memtrader.errors import DataError, ModelError
from memtrader.files import replace_file
from memtrader.llm.session import OnProgress

OPTIMIZER = "optimizer."


def learn(episodes: Sequence[Episode], record: Record, folder: Path, progress: OnProgress) -> Record:
    """Goes on from the folder's checkpoint if the record has steps, and leaves a checkpoint after each update."""
    recipe = record.recipe
    with _one_thread():
        model = _model(episodes, recipe, seed=(recipe.seed + record.steps) % 2**31)
        if record.steps:
            _restore(model, folder / CHECKPOINT)
        while record.steps < recipe.steps:
            returns = (update.mean_return for update in reversed(record.updates) if update.mean_return is not None)
            last = next(returns, None)
            progress("training" + (f", {last:+.2%} a call" if last is not None else ""), record.steps, recipe.steps)
            record.updates.append(_update(model, record.steps))
            _write(_state(model), folder / CHECKPOINT, record)
    _write(model.policy.state_dict(), folder / WEIGHTS)
    replace_file(folder / RECORD, record.model_dump_json(indent=1) + "\n")
    (folder / CHECKPOINT).unlink()
    return record


def checkpointed(folder: Path) -> Record:
    with _reading(folder / CHECKPOINT), safe_open(folder / CHECKPOINT, "pt") as file:
        return Record.model_validate_json(file.metadata()["record"])


def play(folder: Path, recipe: Recipe, episodes: Sequence[Episode]) -> list[CallAccount]:
    """Takes the likeliest action at each step, in all the calls side by side."""
    calls = [CallEnv([episode], recipe) for episode in episodes]
    envs = [windowed(call, recipe) for call in calls]
    spaces = envs[0].observation_space, envs[0].action_space
    with _one_thread():
        policy = ActorCriticPolicy(*spaces, lambda _: 0.0, **policy_arguments(recipe.policy))
        with _reading(folder / WEIGHTS):
            policy.load_state_dict(load_file(folder / WEIGHTS))
        seen = [env.reset()[0] for env in envs]
        while not all(call.account.is_closed for call in calls):
            actions = policy.predict(np.stack(seen), deterministic=True)[0]
            for n, action in enumerate(actions):
                if not calls[n].account.is_closed:
                    seen[n] = envs[n].step(action)[0]
    return [call.account for call in calls]


def _model(episodes: Sequence[Episode], recipe: Recipe, seed: int) -> PPO:
    # A step takes microseconds, so processes would spend longer passing it on.
    envs = DummyVecEnv([lambda: windowed(CallEnv(episodes, recipe), recipe)] * recipe.envs)
    model = PPO(
        ActorCriticPolicy,
        envs,
        learning_rate=recipe.learning_rate,
        n_steps=recipe.rollout // recipe.envs,
        batch_size=recipe.batch_size,
        n_epochs=recipe.epochs,
        gamma=recipe.gamma,
        gae_lambda=recipe.gae_lambda,
        policy_kwargs=policy_arguments(recipe.policy),
        seed=seed,
        device="cpu",
    )
    model.set_logger(Logger(None, []))
    reader: Any = model.policy.features_extractor
    reader.fit(np.concatenate([episode.text for episode in episodes]))
    return model


def _update(model: PPO, steps_before: int) -> Update:
    rewards, returns = list[float](), list[float]()

    def note(step: dict[str, Any], _: dict[str, Any]) -> bool:
        rewards.extend(step["rewards"])
        returns.extend(info["return"] for info in step["infos"] if "return" in info)
        return True

    try:
        model.learn(model.n_steps * model.n_envs, note, reset_num_timesteps=False)
    except ValueError:
        if _is_finite(model):
            raise
    if not _is_finite(model):
        raise ModelError("The training diverged: its weights are no longer numbers. Lower --learning-rate.")
    mean_return = fmean(returns) if returns else None
    return Update(steps=steps_before + len(rewards), mean_reward=fmean(rewards), mean_return=mean_return)


def _is_finite(model: PPO) -> bool:
    return all(weights.isfinite().all() for weights in model.policy.parameters())


def _state(model: PPO) -> dict[str, torch.Tensor]:
    moments = model.policy.optimizer.state_dict()["state"]
    flat = {f"{OPTIMIZER}{n}.{name}": value for n, tensors in moments.items() for name, value in tensors.items()}
    return model.policy.state_dict() | flat


def _restore(model: PPO, path: Path) -> None:
    with _reading(path):
        state, moments = load_file(path), dict[int, dict[str, torch.Tensor]]()
        for key in [key for key in state if key.startswith(OPTIMIZER)]:
            _, n, name = key.split(".")
            moments.setdefault(int(n), {})[name] = state.pop(key)
        model.policy.load_state_dict(state)
        model.policy.optimizer.load_state_dict(model.policy.optimizer.state_dict() | {"state": moments})


def _write(tensors: dict[str, torch.Tensor], path: Path, record: Record | None = None) -> None:
    # The actor and the critic share their reader, and the format takes no tensor twice.
    copies, draft = {name: tensor.clone() for name, tensor in tensors.items()}, path.with_name(f".{path.name}")
    try:
        draft.write_bytes(save(copies, {"record": record.model_dump_json()} if record else None))
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (SafetensorError, RuntimeError, ValueError, LookupError, TypeError, OSError) as error:
        cause = " ".join(str(error).split())[:200]
        raise DataError(f"{path} is missing or damaged, or does not fit its encoder ({cause}).") from error


@contextmanager
def _one_thread() -> Iterator[None]:
    """The networks are too small to gain from more, and a seed then gives one result on any number of cores."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)
