"""Trains and plays a policy with Stable-Baselines3. Nothing is pickled, so weights open in any later version.

Each policy's network has its own feature extractor, followed by the paper's two layers of 64 units.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from pathlib import Path
from statistics import fmean
from typing import Any, cast

import gymnasium
import numpy as np
import torch
from numpy.typing import NDArray
from safetensors.torch import load_file
from sb3_contrib import RecurrentPPO
from sb3_contrib.common.recurrent.policies import RecurrentActorCriticPolicy
from stable_baselines3 import PPO
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.utils import set_random_seed
from stable_baselines3.common.vec_env import DummyVecEnv
from torch import nn

from memtrader.earnings_rl.call_account import CallAccount
from memtrader.earnings_rl.checkpoints import reading, restore, save_checkpoint, write_weights
from memtrader.earnings_rl.environment import ACTIONS, NUMERIC_FEATURES, CallEnv, windowed
from memtrader.earnings_rl.features import Episode
from memtrader.earnings_rl.policy_folder import CHECKPOINT, RECORD, WEIGHTS, PolicyRecord, Update
from memtrader.earnings_rl.settings import Recipe
from memtrader.errors import ModelError
from memtrader.files import replace_file
from memtrader.llm.session import OnProgress
from memtrader.rules import Action

WIDTH = 64
HOLD_BIAS = 2.0
"""The initial logit of holding under the `profit` reward, where trades cost. A new policy holds four times in five."""
STANDARD_ERRORS = 3.0
"""The standard errors taken off a validation reward. In about 3% of trainings, a useless checkpoint still passes."""


class WindowReader(BaseFeaturesExtractor):
    """A feature extractor that standardizes embeddings by the training calls. Its weights hold their statistics."""

    centre: torch.Tensor
    scale: torch.Tensor

    def __init__(self, space: gymnasium.spaces.Box, width: int) -> None:
        super().__init__(space, width)
        self.register_buffer("centre", torch.zeros(space.shape[-1]))
        self.register_buffer("scale", torch.ones(space.shape[-1]))

    def fit(self, text: NDArray[np.float32]) -> None:
        self.centre[:-NUMERIC_FEATURES] = torch.from_numpy(text.mean(axis=0))
        self.scale[:-NUMERIC_FEATURES] = 1 / max(1e-6, float(np.sqrt(text.var(axis=0).mean())))

    def standardized(self, window: torch.Tensor) -> torch.Tensor:
        return (window - self.centre) * self.scale


class MlpReader(WindowReader):
    def __init__(self, space: gymnasium.spaces.Box) -> None:
        super().__init__(space, space.shape[-1])

    def forward(self, window: torch.Tensor) -> torch.Tensor:
        return self.standardized(window[:, -1])


class GruReader(WindowReader):
    def __init__(self, space: gymnasium.spaces.Box) -> None:
        super().__init__(space, WIDTH)
        self.project = nn.Linear(space.shape[-1], WIDTH)
        self.gru = nn.GRU(WIDTH, WIDTH, batch_first=True)

    def forward(self, window: torch.Tensor) -> Any:
        return self.gru(self.project(self.standardized(window)))[0][:, -1]


class TransformerReader(WindowReader):
    def __init__(self, space: gymnasium.spaces.Box) -> None:
        super().__init__(space, WIDTH)
        self.project = nn.Linear(space.shape[-1], WIDTH)
        self.places = nn.Parameter(torch.randn(space.shape[0], WIDTH))
        # PPO compares a policy with its own earlier outputs, which dropout would blur.
        layer = nn.TransformerEncoderLayer(WIDTH, 4, 2 * WIDTH, dropout=0, batch_first=True, norm_first=True)
        self.layers = nn.TransformerEncoder(layer, 2, nn.LayerNorm(WIDTH), enable_nested_tensor=False)

    def states(self, window: torch.Tensor) -> Any:
        """Return a hidden state for each observation in the window, computed from that one and earlier ones only."""
        mask = nn.Transformer.generate_square_subsequent_mask(window.shape[1])
        return self.layers(self.project(self.standardized(window)) + self.places, mask=mask, is_causal=True)

    def forward(self, window: torch.Tensor) -> Any:
        return self.states(window)[:, -1]


class _Gru(nn.GRU):
    """A GRU that takes and returns two states, as recurrent PPO expects of an LSTM. The second state is unused."""

    def forward(self, inputs: Any, states: Any = None) -> Any:
        outputs, hidden = super().forward(inputs, states[0])
        return outputs, (hidden, states[1])


class RecurrentGruPolicy(RecurrentActorCriticPolicy):
    """A policy whose actor and critic each have a GRU that keeps its state from a call's first sentence to its last."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        options["lstm_hidden_size"] = WIDTH
        super().__init__(*arguments, **options)
        self.lstm_actor, self.lstm_critic = (cast(nn.LSTM, _Gru(self.features_dim, WIDTH)) for _ in range(2))
        self.optimizer = self.optimizer_class(self.parameters(), **self.optimizer_kwargs)


def policy_class(policy: str) -> Any:
    return RecurrentGruPolicy if policy == "recurrent" else ActorCriticPolicy


def policy_arguments(policy: str) -> dict[str, Any]:
    return {
        "features_extractor_class": {"gru": GruReader, "transformer": TransformerReader}.get(policy, MlpReader),
        "net_arch": [WIDTH, WIDTH],
        "activation_fn": nn.ReLU,
        "optimizer_kwargs": {"eps": 1e-5, "fused": True},
    }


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
