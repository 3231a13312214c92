"""A Gymnasium environment in which each episode is a call, and each step a sentence."""

from collections.abc import Mapping, Sequence
from typing import Any

import gymnasium
import numpy as np
from numpy.typing import NDArray

from memtrader.earnings_rl.call_account import CallAccount
from memtrader.earnings_rl.features import FEATURE_LIMIT, MARKET_FEATURES, Episode
from memtrader.earnings_rl.settings import WINDOWED, Recipe
from memtrader.rules import Action

StateVector = NDArray[np.float32]
ACTIONS = (Action.HOLD, Action.BUY, Action.SELL)
NUMERIC_FEATURES = MARKET_FEATURES + 2
"""The count of numbers that follow the text in an observation: the market's features, the position and the gain."""
IDLE_PENALTY = 0.001


class CallEnv(gymnasium.Env[StateVector, np.int64]):
    def __init__(self, episodes: Sequence[Episode], recipe: Recipe) -> None:
        self._episodes = episodes
        self._recipe = recipe
        space: Any = gymnasium.spaces.Box(
            -FEATURE_LIMIT, FEATURE_LIMIT, (episodes[0].text.shape[1] + NUMERIC_FEATURES,), np.float32
        )
        self.observation_space = space
        self.action_space = gymnasium.spaces.Discrete(len(ACTIONS))

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[StateVector, dict[str, Any]]:
        super().reset(seed=seed)
        self._random_before = self.np_random.bit_generator.state
        self.rewards: list[float] = []
        self._episode = self._episodes[int(self.np_random.integers(len(self._episodes)))]
        self.account = CallAccount(self._episode.call, self._recipe)
        return self._observation(), {}

    def step(self, action: np.int64) -> tuple[StateVector, float, bool, bool, dict[str, Any]]:
        self.account.act(ACTIONS[action])
        info = {"return": self.account.equity[-1] - 1} if self.account.is_closed else {}
        self.rewards.append(self._reward())
        return self._observation(), self.rewards[-1], self.account.is_closed, False, info

    def progress(self) -> dict[str, Any]:
        """Return the random state and the actions from which `replay_to` rebuilds the current step."""
        return {"random": self._random_before, "actions": list(map(ACTIONS.index, self.account.actions))}

    def _observation(self) -> StateVector:
        """Return what the policy sees. Its position counts an order that has not filled yet, but its gain does not."""
        episode, account = self._episode, self.account
        n = min(len(account.actions), len(episode.text) - 1)
        gain = 100 * (account.value(episode.filled[n], episode.marks[n]) - 1)
        numbers = np.clip([*episode.market[n], account.positions[-1], gain], -FEATURE_LIMIT, FEATURE_LIMIT)
        return np.concatenate([episode.text[n], numbers], dtype=np.float32)

    def _reward(self) -> float:
        """Return the last action's reward in percent, earned from its fill to the next step's fill."""
        account, n = self.account, len(self.account.actions)
        if self._recipe.reward == "profit":
            return 100 * (account.equity[n] - account.equity[n - 1])
        move = 100 * (account.prices[n] / account.prices[n - 1] - 1)
        action, position = account.actions[-1], account.positions[-1]
        return (2 * action.direction + position) * move - IDLE_PENALTY * (action is Action.HOLD and not position)


def windowed(env: CallEnv, recipe: Recipe) -> gymnasium.Env[StateVector, np.int64]:
    """Wrap the environment to show the last few observations, oldest first. `mlp` and `recurrent` get only one."""
    window = recipe.window if recipe.policy in WINDOWED else 1
    return gymnasium.wrappers.FrameStackObservation(env, window, padding_type="zero")


def replay_to(env: Any, progress: Mapping[str, Any]) -> StateVector:
    """Replay a wrapped environment to the step that `progress` recorded, and return the observation there."""
    env.unwrapped.np_random.bit_generator.state = progress["random"]
    seen: StateVector = env.reset()[0]
    for action in progress["actions"]:
        seen = env.step(action)[0]
    return seen
