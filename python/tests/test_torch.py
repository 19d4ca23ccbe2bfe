import copy
import runpy
import subprocess
import sys
from pathlib import Path

import auxrl
import pytest
import torch
from auxrl.torch import SupervisedLossUpdater
from torch.nn import functional

EXAMPLES = Path(__file__).parents[2] / "examples"
AUX = "a:binary=0.5,b:multiclass3=2..0,c:continuous01@detached=1,d:continuous2=1"


def test_the_loss_its_gradients_and_the_metrics_are_pytorchs():
    torch.manual_seed(0)
    a, b, c, d = torch.rand(12).round(), torch.randint(3, (12,)), torch.rand(12), 500 + 30 * torch.randn(12, 2)
    has_a, rows, features = torch.arange(12) % 3 > 0, torch.arange(1, 11), torch.randn(10, 5, requires_grad=True)
    collector, updater = auxrl.ExtraInfoCollector(AUX, 1, 12), SupervisedLossUpdater(AUX, 5)
    collector.record(0, {"a": a, "_a": has_a, "b": b, "c": c, "d": d})
    batch = collector.finish()
    got = updater.loss(features, batch, rows, progress=0.25)

    outputs = [head(features.detach() if name == "c" else features) for name, head in zip("abcd", updater.heads)]
    want = (
        0.5 * functional.binary_cross_entropy_with_logits(outputs[0][has_a[rows], 0], a[rows][has_a[rows]])
        + 1.5 * functional.cross_entropy(outputs[1], b[rows])
        + functional.mse_loss(outputs[2][:, 0].sigmoid(), c[rows])
        + functional.mse_loss(outputs[3], ((d - d.mean(0)) / d.std(0, correction=0))[rows])
    )
    torch.testing.assert_close(got, want)
    inputs = [features, *updater.parameters()]
    torch.testing.assert_close(torch.autograd.grad(3 * got, inputs), torch.autograd.grad(3 * want, inputs))
    metrics = updater.take_metrics()
    assert metrics["aux/b/accuracy"] == pytest.approx((outputs[1].argmax(1) == b[rows]).float().mean().item())
    assert metrics["aux/d/l2"] == pytest.approx(functional.mse_loss(updater(features)[:, 5:], d[rows]).item(), rel=1e-4)

    updater.loss(features, batch, rows)
    loaded = SupervisedLossUpdater(AUX, 5)
    loaded.load_state_dict(copy.deepcopy(updater).state_dict())
    assert torch.equal(loaded(features), updater(features)) and loaded.statistics[-1, 0] == 12


def test_mistakes_are_named():
    collector = auxrl.ExtraInfoCollector("a:binary", 1, 2)
    collector.record(0, {"a": [0, 1]})
    batch = collector.finish()
    with pytest.raises(auxrl.Error, match="for 2 rows of labels"):
        SupervisedLossUpdater("a:binary", 5).loss(torch.zeros(3, 5), batch)
    with pytest.raises(auxrl.Error, match="other heads"):
        SupervisedLossUpdater("b:binary", 5).loss(torch.zeros(2, 5), batch)


def test_the_losses_of_arrays_and_angles_are_pytorchs():
    torch.manual_seed(0)
    aux = "flags:binary=1,cards:multiclass3=2,turns:angle=0.5"
    flags = torch.rand(6, 2, 2).round().masked_fill(torch.rand(6, 2, 2) < 0.3, torch.nan)
    cards = torch.randint(3, (6, 4))
    turns = 6 * torch.rand(6, 2)
    collector = auxrl.ExtraInfoCollector(aux, 1, 6)
    collector.record(0, {"flags": flags.numpy(), "cards": cards.numpy(), "turns": turns.numpy()})
    batch = collector.finish()
    assert batch.labels("flags").shape == (6, 2, 2)
    updater = SupervisedLossUpdater(aux, 5)
    parameters = list(updater.parameters())
    features = torch.randn(6, 5, requires_grad=True)
    got = updater.loss(features, batch)

    outputs = [head(features) for head in updater.heads]
    present = ~flags.isnan().flatten(1)
    circle = torch.stack([turns.cos(), turns.sin()], -1).flatten(1)
    want = (
        functional.binary_cross_entropy_with_logits(outputs[0][present], flags.flatten(1)[present])
        + 2 * functional.cross_entropy(outputs[1].reshape(-1, 3), cards.flatten())
        + 0.5 * functional.mse_loss(outputs[2], (circle - circle.mean(0)) / circle.std(0, correction=0))
    )
    torch.testing.assert_close(got, want)
    inputs = [features, *parameters]
    torch.testing.assert_close(torch.autograd.grad(got, inputs), torch.autograd.grad(want, inputs))
    loaded = SupervisedLossUpdater(aux, 5)
    loaded.load_state_dict(updater.state_dict())
    assert torch.equal(loaded(features), updater(features))
    assert torch.equal(copy.deepcopy(updater)(features), updater(features))


def test_automatic_weights_keep_useless_labels_out_of_the_features():
    torch.manual_seed(0)
    aux = "hard:binary,noise:binary,constant:binary"
    updater = SupervisedLossUpdater(aux, 3)
    optimizer = torch.optim.Adam(updater.parameters(), 0.03)
    for _ in range(30):
        features = torch.randn(512, 3, requires_grad=True)
        collector = auxrl.ExtraInfoCollector(aux, 1, 512)
        hard = features[:, 0].detach() + 2 * torch.randn(512) > 0
        collector.record(0, {"hard": hard.numpy(), "noise": torch.rand(512).round().numpy(), "constant": [0] * 512})
        optimizer.zero_grad()
        (features[:, 2].square().mean() + updater.loss(features, collector.finish())).backward()
        optimizer.step()
    metrics = updater.take_metrics()
    assert metrics["aux/hard/skill"] > 0.05 > metrics["aux/noise/skill"] and "aux/constant/skill" not in metrics
    assert features.grad[:, 0].norm() > 3 * features.grad[:, 1].norm()
    assert updater(features)[:, 2].sigmoid().max() < 1e-3


def test_the_package_does_not_import_pytorch():
    subprocess.run([sys.executable, "-c", "import auxrl, sys; assert 'torch' not in sys.modules"], check=True)


@pytest.mark.parametrize("example", ["cleanrl_ppo", "stable_baselines3_ppo"])
def test_the_examples_heads_learn(example):
    metrics = runpy.run_path(str(EXAMPLES / f"{example}.py"))["train"](frames=8192)
    assert metrics["aux/moving_right/balanced_accuracy"] > 0.8 and metrics["aux/spin/r2"] > 0.3


def test_the_stable_baselines3_example_is_saved_and_loaded():
    example = runpy.run_path(str(EXAMPLES / "stable_baselines3_ppo.py"))
    env = example["make_vec_env"]("CartPole-v1", 2, wrapper_class=example["Labelled"])
    model = example["WithHeads"]("MlpPolicy", env, n_steps=32, device="cpu")
    model.learn(128, callback=model.record).save("model")
    loaded = example["WithHeads"].load("model", env)
    torch.testing.assert_close(loaded.heads.state_dict(), model.heads.state_dict())
    before = loaded.heads.heads[0].weight.clone()
    loaded.learn(64, callback=loaded.record)
    assert not torch.equal(loaded.heads.heads[0].weight, before)


def test_the_example_environment_trains():
    train = runpy.run_path(str(EXAMPLES / "own_environment.py"))["train"]
    assert train().summary["confirmed_success"] >= 0.99
