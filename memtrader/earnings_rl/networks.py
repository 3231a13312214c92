"""The policies' neural networks. Each has its own feature extractor, followed by the paper's two layers of 64 units."""

from typing import Any, cast

import gymnasium
import numpy as np
import torch
from numpy.typing import NDArray
from sb3_contrib.common.recurrent.policies import RecurrentActorCriticPolicy
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import nn

from memtrader.earnings_rl.environment import NUMERIC_FEATURES

WIDTH = 64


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
