"""Trains and plays a policy with Stable-Baselines3. Nothing is pickled, so weights open in any later version."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file
from sb3_contrib import RecurrentPPO
from stable_baselines3 import PPO
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.utils import set_random_seed
from stable_baselines3.common.vec_env import DummyVecEnv

from memtrader.earnings_rl.call_account import CallAccount
from memtrader.earnings_rl.checkpoints import reading, restore, save_checkpoint, write_weights
from memtrader.earnings_rl.environment import ACTIONS, CallEnv, windowed
from memtrader.earnings_rl.features import Episode
from memtrader.earnings_rl.networks import policy_arguments, policy_class
from memtrader.earnings_rl.policy_folder import CHECKPOINT, RECORD, WEIGHTS, PolicyRecord, Update
from memtrader.earnings_rl.settings import Recipe
from memtrader.errors import ModelError
from memtrader.files import replace_file
from memtrader.llm.session import OnProgress
from memtrader.rules import Action

HOLD_BIAS = 2.0
"""The initial logit of holding under the `profit` reward, where trades cost. A new policy holds four times in five."""
STANDARD_ERRORS = 3.0
"""The standard errors taken off a validation reward. In about 3% of trainings, a useless checkpoint still passes."""


def learn(episodes: Sequence[Episode], record: PolicyRecord, folder: Path, progress: OnProgress) -> PolicyRecord:
    """Train a policy and save it in `folder`, with a checkpoint after each update. A record that has steps resumes."""
    recipe = record.recipe
    held = count if 2 <= (count := round(recipe.validation * len(episodes))) < len(episodes) else 0
    learning, validation = episodes[: len(episodes) - held], episodes[len(episodes) - held :]
    with _one_thread():
        model = _model(learning, recipe)
        best = restore(model, folder) if record.steps else {}
        while record.steps < recipe.steps and not record.is_flat:
            returns = (update.mean_return for update in reversed(record.updates) if update.mean_return is not None)
            last = next(returns, None)
            progress("training" + (f", {last:+.2%} a call" if last is not None else ""), record.steps, recipe.steps)
            set_random_seed((recipe.seed * 1_000_003 + record.steps) % 2**32)
            record.updates.append(update := _update(model, record.steps))
            if validation:
                update.validation = reward_beyond_luck([c.rewards for c in _play(model.policy, recipe, validation)])
                if update.validation == max(e.validation for e in record.updates if e.validation is not None):
                    best, record.kept_steps = deepcopy(model.policy.state_dict()), record.steps
            save_checkpoint(model, best, record, folder)
    write_weights(best or model.policy.state_dict(), folder / WEIGHTS)
    replace_file(folder / RECORD, record.model_dump_json(indent=1) + "\n")
    (folder / CHECKPOINT).unlink()
    return record


def reward_beyond_luck(calls: Sequence[Sequence[float]]) -> float:
    """Return a lower confidence bound of the reward per call, given each call's rewards by step.

    Choosing by the mean of a few calls would favour a policy that bets on their trend. The standard error comes from
    the steps, because there are hundreds and they are nearly uncorrelated, while the calls are too few to give one.
    """
    rewards = np.concatenate(calls)
    return float(rewards.sum() - STANDARD_ERRORS * rewards.std() * np.sqrt(len(rewards))) / len(calls)


def play(folder: Path, recipe: Recipe, episodes: Sequence[Episode]) -> list[CallAccount]:
    env = windowed(CallEnv(episodes, recipe), recipe)
    with _one_thread():
        spaces = env.observation_space, env.action_space
        policy = policy_class(recipe.policy)(*spaces, lambda _: 0.0, **policy_arguments(recipe.policy))
        with reading(folder / WEIGHTS):
            policy.load_state_dict(load_file(folder / WEIGHTS))
        return [call.account for call in _play(policy, recipe, episodes)]


def _play(policy: Any, recipe: Recipe, episodes: Sequence[Episode]) -> list[CallEnv]:
    """Play all the calls side by side, taking the policy's likeliest action at each step."""
    calls = [CallEnv([episode], recipe) for episode in episodes]
    envs = [windowed(call, recipe) for call in calls]
    seen, state = [env.reset()[0] for env in envs], None
    while not all(call.account.is_closed for call in calls):
        actions, state = policy.predict(np.stack(seen), state, deterministic=True)
        for n, action in enumerate(actions):
            if not calls[n].account.is_closed:
                seen[n] = envs[n].step(action)[0]
    return calls


def _model(episodes: Sequence[Episode], recipe: Recipe) -> Any:
    # A step takes microseconds, so separate processes would spend longer communicating than stepping.
    envs = DummyVecEnv([lambda: windowed(CallEnv(episodes, recipe), recipe)] * recipe.envs)
    model: Any = (RecurrentPPO if recipe.policy == "recurrent" else PPO)(
        policy_class(recipe.policy),
        envs,
        learning_rate=recipe.learning_rate,
        n_steps=recipe.rollout // recipe.envs,
        batch_size=recipe.batch_size,
        n_epochs=recipe.epochs,
        gamma=recipe.gamma,
        gae_lambda=recipe.gae_lambda,
        policy_kwargs=policy_arguments(recipe.policy),
        seed=recipe.seed,
        device="cpu",
    )
    model.set_logger(Logger(None, []))
    model.policy.features_extractor.fit(np.concatenate([episode.text for episode in episodes]))
    if recipe.reward == "profit":
        model.policy.action_net.bias.data[ACTIONS.index(Action.HOLD)] = HOLD_BIAS
    if recipe.weight_decay:
        model.policy.optimizer = _decaying(model.policy, recipe)
    return model


def _decaying(policy: Any, recipe: Recipe) -> torch.optim.Optimizer:
    """Return an AdamW optimizer whose weight decay applies only to the layers that read an observation directly."""
    width, groups = policy.observation_space.shape[-1], (list[torch.Tensor](), list[torch.Tensor]())
    for weights in policy.parameters():
        groups[weights.shape[1:] == (width,)].append(weights)
    decays = (
        {"params": own, "weight_decay": decay} for own, decay in zip(groups, (0, recipe.weight_decay), strict=True)
    )
    return torch.optim.AdamW(decays, recipe.learning_rate, **policy.optimizer_kwargs)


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


@contextmanager
def _one_thread() -> Iterator[None]:
    """Run torch on one thread. These small networks gain nothing from more, and results then ignore the core count."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)
