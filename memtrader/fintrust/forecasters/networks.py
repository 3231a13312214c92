"""The neural forecasters, which read a call as a sequence of frozen sentence embeddings."""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from memtrader.fintrust.forecasters import LabelledCalls
from memtrader.llm.session import OnProgress
from memtrader.text.classify import Embed
from memtrader.text.sentences import sentences

WIDTH = 64
EPOCHS = 12
BATCH = 8


class BiLstm(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.layer = nn.LSTM(WIDTH, WIDTH // 2, bidirectional=True, batch_first=True)

    def forward(self, vectors: Tensor) -> Any:
        return self.layer(vectors)[0]


class Transformer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        layer = nn.TransformerEncoderLayer(WIDTH, 2, 2 * WIDTH, dropout=0, batch_first=True, norm_first=True)
        self.layers = nn.TransformerEncoder(layer, 2, enable_nested_tensor=False)

    def forward(self, vectors: Tensor) -> Any:
        angles = torch.arange(vectors.shape[1])[:, None] / 10_000 ** torch.linspace(0, 1, WIDTH // 2)
        return self.layers(vectors + 0.1 * torch.cat([angles.sin(), angles.cos()], dim=1))


class _Network(nn.Module):
    def __init__(self, dimensions: int, reader: nn.Module) -> None:
        super().__init__()
        self.body = nn.Sequential(nn.Linear(dimensions, WIDTH), nn.Dropout(0.1), reader)
        self.head = nn.Linear(2 * WIDTH, 1)

    def forward(self, call: Tensor) -> Any:
        """Return the logit of a rise. Mean pooling gives the call's tone, and max pooling lets one sentence count."""
        states = self.body(call[None])[0]
        return self.head(torch.cat([states.mean(dim=0), states.amax(dim=0)]))[0]


class SentenceReader:
    """A neural forecaster that reads one call at a time, so nothing is padded and no call affects another."""

    def __init__(self, reader: type[nn.Module], embed: Embed, seed: int, progress: OnProgress) -> None:
        self._reader = reader
        self._embed = embed
        self._seed = seed
        self._progress = progress
        self._embedded: dict[str, Tensor] = {}

    def fit(self, training: LabelledCalls, validation: LabelledCalls, horizon: int) -> None:
        torch.manual_seed(self._seed)
        calls, held_out = self._vectors(training.texts), self._vectors(validation.texts)
        truth = torch.tensor(training.rose, dtype=torch.float32)
        network = self._network = _Network(calls[0].shape[1], self._reader())
        optimizer = torch.optim.AdamW(network.parameters(), lr=2e-3, fused=True)
        loss = nn.BCEWithLogitsLoss(pos_weight=(1 - truth).sum() / truth.sum())
        best: tuple[float, Any] = (0, None)
        for epoch in range(EPOCHS):
            self._progress(f"epochs of the {self._reader.__name__} for {horizon} days", epoch, EPOCHS)
            network.train()
            for batch in torch.randperm(len(calls)).split(BATCH):  # type: ignore[no-untyped-call]
                optimizer.zero_grad()
                loss(torch.stack([network(calls[n]) for n in batch]), truth[batch]).backward()
                optimizer.step()
            if (score := validation.balanced_accuracy(self._forecast(held_out))) >= best[0]:
                best = (score, copy.deepcopy(network.state_dict()))
        network.load_state_dict(best[1])

    def forecast(self, texts: Sequence[str]) -> list[bool]:
        return self._forecast(self._vectors(texts))

    @torch.inference_mode()
    def _forecast(self, calls: Sequence[Tensor]) -> list[bool]:
        self._network.eval()
        return [bool(self._network(call) > 0) for call in calls]

    def _vectors(self, texts: Sequence[str]) -> list[Tensor]:
        """Return each call's sentence embeddings, scaled so that their components are about 1 in size."""
        new = [text for text in texts if text not in self._embedded]
        for done, text in enumerate(new):
            self._progress("calls embedded", done, len(new))
            vectors = np.array(self._embed(sentences(text)))
            self._embedded[text] = torch.from_numpy(vectors * np.float32(vectors.shape[1] ** 0.5))
        return [self._embedded[text] for text in texts]
