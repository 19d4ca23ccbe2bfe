"""The heads as a PyTorch module. Their losses, gradients, automatic weights and metrics are the native ones."""

from typing import Any

import torch
from torch import Tensor, nn

from auxrl import _labels, _native


class SupervisedLossUpdater(nn.Module):
    """A linear layer for each head in `aux`, on `features` numbers. Give its parameters to your optimiser."""

    statistics: Tensor

    def __init__(self, aux: _labels.Heads, features: int) -> None:
        super().__init__()
        self._aux = _labels.as_text(aux)
        self._losses = _native.Losses(self._aux)
        self.names = self._losses.names
        if not self.names:
            raise _native.Error("`aux` names no head")
        self.heads = nn.ModuleList(nn.Linear(features, size) for size in self._losses.sizes)
        self._initialize()
        # For each output, the count, the mean and the variance of its labels so far.
        self.register_buffer("statistics", torch.zeros(sum(self._sizes()), 3))
        self._latest: _native.LabelBatch | None = None

    def forward(self, features: Tensor) -> Tensor:
        """The heads' outputs side by side, as `ExtraInfoCollector.record` takes them."""
        prior, offset, scale = self._calibration(features)
        return offset + scale * (self._outputs(features) + prior)

    def loss(self, features: Tensor, batch: _native.LabelBatch, rows: Any = None, *, progress: float = 0.0) -> Tensor:
        """The sum of each head's coefficient times its mean loss, where `features` are those of `rows` of the batch.

        Automatic weights scale its gradient into `features`, by that of the other losses on the same tensor.
        `progress`, from 0 to 1, is where the weights' schedules stand.
        """
        if batch is not self._latest:
            self._adapt(batch)
        if rows is not None:
            batch = batch.select(rows.cpu() if isinstance(rows, Tensor) else rows)
        if features.shape[:-1] != (len(batch),):
            raise _native.Error(f"the features have the shape {tuple(features.shape)}, for {len(batch)} rows of labels")
        outputs = self._outputs(features.detach()).float()
        outputs = outputs + self._calibration(outputs)[0]
        loss, array = self._losses.loss(outputs.numpy(force=True), batch, self._statistics(), progress)
        gradient = torch.from_numpy(array).to(outputs.device)
        return loss + _with_gradient(outputs, gradient) + self._into_features(features, gradient)

    def take_metrics(self) -> dict[str, float]:
        """Each head's metrics and the four totals, by TensorBoard tag, over every label since the last call."""
        return self._losses.take_metrics()

    def _adapt(self, batch: _native.LabelBatch) -> None:
        self._losses.fit(batch)
        if self._losses.sizes != self._sizes():
            if self._latest is not None or self.statistics.any():
                raise _native.Error("a label has turned out to be an array; write its shape, as in `grid:binary[5x5]`")
            self._resize()
        self.statistics.copy_(torch.tensor(self._losses.pool(self._statistics(), batch)))
        self._latest = batch

    def _into_features(self, features: Tensor, gradient: Tensor) -> Tensor:
        """A term of 0 that sends the outputs' `gradient`, scaled, into the features."""
        with torch.no_grad(), torch.autocast(features.device.type, enabled=False):
            inputs = features.detach().float()
            weights = torch.cat([head.weight for head in self._layers()]).float()
            squared_pulls = weights.square().sum(1) * (gradient.T @ inputs).square().sum(1)
            scales = gradient.new_tensor(self._losses.gradient_scales(squared_pulls.numpy(force=True)))
            of_features = (gradient * scales) @ weights
        own_view = features.view_as(features)
        if own_view.requires_grad and any(self._losses.are_auto):
            self._watch(features, own_view)
        return _with_gradient(own_view, of_features)

    def _watch(self, features: Tensor, own_view: Tensor) -> None:
        """Measures the pull of the other losses: the features' whole gradient, less what comes through `own_view`."""
        inputs = features.detach()
        own: list[Tensor] = []

        def observe(whole: Tensor) -> None:
            handle.remove()
            pull = (inputs.T.float() @ (whole - sum(own)).float()).norm().item()
            if 0 < pull < float("inf"):
                self._losses.observe_main_pull(pull)

        own_view.register_hook(own.append)
        handle = features.register_hook(observe)

    def _layers(self) -> list[nn.Linear]:
        return [head for head in self.heads if isinstance(head, nn.Linear)]

    def _sizes(self) -> list[int]:
        return [head.out_features for head in self._layers()]

    def _statistics(self) -> Any:
        return self.statistics.float().numpy(force=True)

    def _calibration(self, like: Tensor) -> Tensor:
        return like.new_tensor(self._losses.calibration(self._statistics())).T

    def _outputs(self, features: Tensor) -> Tensor:
        return torch.cat([head(features) for head in self.heads], -1)

    def _initialize(self) -> None:
        """A head with an automatic weight starts at its label's prior."""
        for head, is_auto in zip(self._layers(), self._losses.are_auto):
            nn.init.orthogonal_(head.weight, 0.0 if is_auto else 0.1)
            nn.init.zeros_(head.bias)

    def _resize(self) -> None:
        """Gives the layers their labels' sizes. The parameters stay the objects that an optimiser has been given."""
        for head, size in zip(self._layers(), self._losses.sizes):
            head.out_features = size
            head.weight.data = head.weight.new_empty(size, head.in_features)
            head.bias.data = head.bias.new_empty(size)
        self._initialize()
        self.statistics = self.statistics.new_zeros(sum(self._sizes()), 3)

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *others: Any) -> None:
        biases = [state.get(f"{prefix}heads.{place}.bias", head.bias) for place, head in enumerate(self._layers())]
        if (sizes := list(map(len, biases))) != self._sizes():
            self._losses.resize(sizes)
            self._resize()
        super()._load_from_state_dict(state, prefix, *others)

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_losses": None, "_latest": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__({**state, "_losses": _native.Losses(state["_aux"])})
        self._losses.resize(self._sizes())


def _with_gradient(tensor: Tensor, gradient: Tensor) -> Tensor:
    """A term of 0 with this gradient."""
    return ((tensor - tensor.detach()) * gradient).sum()
