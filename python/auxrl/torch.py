"""The heads as a PyTorch module. Their losses, gradients and metrics are the native ones."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from auxrl import _native


class SupervisedLossUpdater(nn.Module):
    """A linear layer for each head in `aux`, on `features` numbers. Give its parameters to your optimiser."""

    statistics: Tensor

    def __init__(self, aux: str | Sequence[str], features: int) -> None:
        super().__init__()
        self._aux, self._losses = aux, _native.Losses(aux)
        self.names, sizes, self._detached = ([head[part] for head in self._losses.heads()] for part in range(3))
        if not sizes:
            raise _native.Error("`aux` names no head")
        self.heads = nn.ModuleList(nn.Linear(features, size) for size in sizes)
        for head in self.heads:
            nn.init.orthogonal_(head.weight, 0.1)
            nn.init.zeros_(head.bias)
        # For each output of a continuous head, the count, the mean and the variance of its labels so far.
        self.register_buffer("statistics", torch.zeros(sum(sizes), 3))
        self._latest: _native.LabelBatch | None = None

    def forward(self, features: Tensor) -> Tensor:
        """The heads' outputs side by side, as `ExtraInfoCollector.record` takes them."""
        offset, scale = features.new_tensor(self._losses.units(self.statistics.tolist())).T
        return offset + scale * self._outputs(features)

    def loss(self, features: Tensor, batch: _native.LabelBatch, rows: Any = None, *, progress: float = 0.0) -> Tensor:
        """The sum of each head's weight times its mean loss, where `features` are those of `rows` of the batch.

        `progress`, from 0 to 1, is where the weights' schedules stand.
        """
        if batch is not self._latest:
            self.statistics.copy_(torch.tensor(self._losses.pool(self.statistics.tolist(), batch)))
            self._latest = batch
        if rows is not None:
            batch = batch.select(rows.cpu() if isinstance(rows, Tensor) else rows)
        if features.shape[:-1] != (len(batch),):
            raise _native.Error(f"the features have the shape {tuple(features.shape)}, for {len(batch)} rows of labels")
        outputs = self._outputs(features).float()
        loss, gradient = self._losses.loss(outputs.numpy(force=True), batch, self.statistics.tolist(), progress)
        # It has that value and that gradient.
        return ((outputs - outputs.detach()) * torch.from_numpy(gradient).to(outputs.device)).sum() + loss

    def take_metrics(self) -> dict[str, float]:
        """Each head's figures and the four totals, by TensorBoard tag, over every label since the last call."""
        return self._losses.take_metrics()

    def _outputs(self, features: Tensor) -> Tensor:
        inputs = (features.detach() if detached else features for detached in self._detached)
        return torch.cat([head(own) for head, own in zip(self.heads, inputs)], -1)

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_losses": None, "_latest": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__({**state, "_losses": _native.Losses(state["_aux"])})
