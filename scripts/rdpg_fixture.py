"""Writes crates/rdpg/data/pytorch_step.json: two steps of RDPG by PyTorch, with its test's settings."""

import json
import sys
from pathlib import Path

import torch

ROOT = Path(__file__).resolve().parent.parent
sys.path.append(str(ROOT / "benches/peers"))
import torch_rdpg as peer  # noqa: E402

STEPS, SEQUENCES, INPUTS, ACTIONS, WIDTH = 5, 3, 3, 2, 6
FLAGS = "--lr 0.02 --actor-lr-scale 0.5 --adam-epsilon 1e-3 --max-grad-norm 0.7 --tau 0.3 --l2 0.05 --discount 0.9"


def action_gradients(weights: peer.Weights, batch: peer.Batch, actions: torch.Tensor) -> torch.Tensor:
    """By the definition: for each step, the whole critic is run with that step's action alone replaced."""
    gradients = []
    for step in range(STEPS):
        own = actions[step].clone().requires_grad_()
        mixed = torch.cat([batch.actions[:step], own[None], batch.actions[step + 1 :]])
        values = peer.judge(weights, peer.follow(weights, batch._replace(actions=mixed))[0])
        gradients.append(torch.autograd.grad(values[step].sum(), own)[0])
    return torch.stack(gradients)


def by_sequence(tensor: torch.Tensor) -> list[float]:
    return tensor.transpose(0, 1).flatten().tolist()


def flat(weights: peer.Weights) -> dict[str, list[float]]:
    return {name: weight.flatten().tolist() for name, weight in weights.items()}


def main() -> None:
    torch.manual_seed(0)
    weights = peer.new_weights(INPUTS, ACTIONS, 2, WIDTH)
    weights = {
        name: (weight + 0.3 * torch.randn_like(weight)).detach().requires_grad_() for name, weight in weights.items()
    }
    observations, actions, rewards, labels = (torch.randn(STEPS, SEQUENCES, size) for size in [INPUTS, ACTIONS, 1, 2])
    keeps, goes_on, learnt = torch.ones(3, STEPS, SEQUENCES, 1)
    # The first sequence has a burn-in, the second an ended task, and the third a cut episode with its last observation.
    learnt[-1] = learnt[0, 0] = learnt[2, 2] = goes_on[1, 1] = keeps[2, 1] = keeps[3, 2] = 0
    batch = peer.Batch(observations, actions.tanh(), rewards, keeps, goes_on, learnt, labels)
    chosen = peer.actor(weights, observations, keeps, torch.zeros(SEQUENCES, WIDTH))[0].detach()
    arrays = batch._asdict() | dict(chosen=chosen, action_gradients=action_gradients(weights, batch, chosen))
    case = dict(arrays={name: by_sequence(tensor) for name, tensor in arrays.items()}, before=flat(weights))
    learner = peer.Learner(weights, peer.parse_args([*FLAGS.split(), "--head", "0.4"]))
    critic, actor, head = (
        torch.tensor([[part.item() for part in learner.step(batch)] for _ in range(2)]).mean(0).tolist()
    )
    metrics = {"rdpg/critic_loss": critic, "rdpg/policy_q": -actor, "aux/velocity/loss": head}
    text = json.dumps(case | dict(after=flat(weights), targets=flat(learner.targets), metrics=metrics))
    (ROOT / "crates/rdpg/data/pytorch_step.json").write_text(
        json.dumps(json.loads(text, parse_float=lambda x: round(float(x), 7))) + "\n"
    )


if __name__ == "__main__":
    main()
