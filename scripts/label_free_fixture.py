"""Writes tests/data/label_free.json: the losses of the label-free tasks and their gradients, by PyTorch."""

import json
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional

STEPS, FEATURES, OBSERVED, ACTIONS = 4, 5, 2, 3
# Two sequences. An episode starts at row 2, and row 5 is not learnt from.
IS_LEARNT = torch.tensor([1, 1, 1, 1, 1, 0, 1, 1]).bool()
HAS_NEXT = torch.tensor([1, 0, 1, 0, 1, 0, 1, 0]).bool()
ROWS = len(IS_LEARNT)


def case(is_discrete: bool) -> dict:
    features, alone = torch.randn(2, ROWS, FEATURES).unbind()
    leaves = {"features": features.requires_grad_(), "observation_features": alone.requires_grad_()}
    observations = torch.randn(ROWS, OBSERVED)
    rewards = torch.randn(ROWS, 1)
    actions = torch.randint(ACTIONS, (ROWS,)) if is_discrete else torch.randn(ROWS, ACTIONS)
    with_actions = torch.cat([features, functional.one_hot(actions, ACTIONS) if is_discrete else actions], 1)

    def predict(task: str, inputs: Tensor, outputs: int) -> Tensor:
        for layer, size in [("hidden", FEATURES), ("linear", outputs)]:
            weight = leaves[f"{task}.{layer}.weight"] = torch.randn(inputs.shape[1], size, requires_grad=True)
            bias = leaves[f"{task}.{layer}.bias"] = torch.randn(1, size, requires_grad=True)
            inputs = (inputs.relu() if layer == "linear" else inputs) @ weight + bias
        return inputs

    def squared_error(predicted: Tensor, target: Tensor) -> Tensor:
        return (predicted - target).square().mean(1)

    centred = (features - features.mean(0)).detach()
    latents = centred / centred.square().mean().sqrt()
    inferred = predict("inverse_action", torch.cat([alone, alone.roll(-1, 0)], 1), ACTIONS)
    of_next = (
        2 * squared_error(predict("next_observation", with_actions, OBSERVED), observations.roll(-1, 0))
        + 3 * squared_error(predict("next_latent", with_actions, FEATURES), latents.roll(-1, 0))
        + (
            functional.cross_entropy(inferred, actions, reduction="none")
            if is_discrete
            else squared_error(inferred, actions)
        )
    )
    of_reward = 0.5 * squared_error(predict("reward", with_actions, 1), rewards)
    loss = (of_reward[IS_LEARNT].sum() + of_next[HAS_NEXT].sum()) / IS_LEARNT.sum()
    gradients = dict(zip(leaves, torch.autograd.grad(loss, list(leaves.values()))))
    arrays = leaves | dict(observations=observations, rewards=rewards, actions=actions)
    return dict(is_discrete=is_discrete, loss=loss.item(), arrays=flat(arrays), gradients=flat(gradients))


def flat(tensors: dict[str, Tensor]) -> dict[str, list[float]]:
    return {name: [round(number, 6) for number in tensor.flatten().tolist()] for name, tensor in tensors.items()}


if __name__ == "__main__":
    torch.manual_seed(0)
    path = Path(__file__).resolve().parent.parent / "tests/data/label_free.json"
    path.write_text(json.dumps([case(True), case(False)]) + "\n")
