"""Stable-Baselines3's PPO and RecurrentPPO, with auxrl's layers and the sizes of its `gymnasium` preset."""

import time
from collections.abc import Callable

import gymnasium as gym
import torch
from sb3_contrib import RecurrentPPO
from stable_baselines3 import PPO
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecNormalize
from torch import nn

ENVS, STEPS, EPOCHS, MINIBATCH, WIDTH = 16, 64, 4, 256, 128


class Body(BaseFeaturesExtractor):
    def __init__(self, space: gym.Space, has_hidden_layer: bool) -> None:
        super().__init__(space, WIDTH)
        layers, inputs = [], space.shape[0]
        if len(space.shape) == 3:
            layers = [nn.Conv2d(inputs, 16, 8, 4), nn.ReLU(), nn.Conv2d(16, 32, 4, 2), nn.ReLU(), nn.Flatten()]
            inputs = nn.Sequential(*layers)(torch.zeros(1, *space.shape)).shape[1]
        layers += [nn.Linear(inputs, WIDTH), nn.LayerNorm(WIDTH), nn.ReLU()]
        self.layers = nn.Sequential(*layers, *([nn.Linear(WIDTH, WIDTH), nn.ReLU()] if has_hidden_layer else []))

    def forward(self, observations: torch.Tensor) -> torch.Tensor:
        return self.layers(observations)


def speed(make: Callable[[], gym.Env], frames: int, is_recurrent: bool, threads: int, in_processes: bool) -> float:
    """Frames a second, after a first update that is not counted."""
    torch.set_num_threads(threads)
    env = SubprocVecEnv([make] * ENVS, "fork") if in_processes else DummyVecEnv([make] * ENVS)
    is_image = len(env.observation_space.shape) == 3
    network = {"features_extractor_class": Body, "features_extractor_kwargs": {"has_hidden_layer": not is_recurrent}}
    if is_recurrent:
        network |= {"lstm_hidden_size": WIDTH, "shared_lstm": True, "enable_critic_lstm": False}
    model = (RecurrentPPO if is_recurrent else PPO)(
        "MlpLstmPolicy" if is_recurrent else "MlpPolicy",
        VecNormalize(env, norm_obs=not is_image),
        n_steps=STEPS,
        batch_size=MINIBATCH,
        n_epochs=EPOCHS,
        policy_kwargs=network | {"net_arch": {"pi": [WIDTH] * is_recurrent, "vf": []}, "activation_fn": nn.ReLU},
        device="cpu",
    ).learn(1)
    started = time.perf_counter()
    model.learn(frames)
    seconds = time.perf_counter() - started
    env.close()
    return model.num_timesteps / seconds
