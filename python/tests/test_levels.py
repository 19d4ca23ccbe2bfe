"""`make_vec`, against Minigrid's own levels in Gymnasium's own vector environment."""

import re

import auxrl
import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.vector import AutoresetMode, SyncVectorEnv

LEVEL = "BabyAI-GoToLocalS5N2-v0"


class Labelled(gym.Wrapper):
    """Gives `see_obj`, and a mission space that Gymnasium can batch."""

    def __init__(self):
        super().__init__(gym.make(f"minigrid:{LEVEL}"))
        self.observation_space = auxrl.make_vec(LEVEL).single_observation_space

    def reset(self, **keywords):
        seen, _ = super().reset(**keywords)
        return seen, self.labels(seen)

    def step(self, action):
        seen, *outcome, _ = super().step(action)
        return seen, *outcome, self.labels(seen)

    def labels(self, seen):
        return {"see_obj": bool(np.isin(seen["image"][..., 0], [5, 6, 7]).any())}


def plain(value):
    """Without what a mask hides, and without NumPy's types."""
    if isinstance(value, dict):
        shown = {key: np.flatnonzero(value[f"_{key}"]) for key in value if f"_{key}" in value}
        return {
            key: [plain(part[env]) for env in shown[key]] if key in shown and key != "final_info" else plain(part)
            for key, part in value.items()
        }
    return [plain(part) for part in value] if isinstance(value, tuple) else np.asarray(value).tolist()


@pytest.mark.parametrize("mode", AutoresetMode)
def test_seeding_autoreset_and_masks_are_gymnasiums(mode):
    pair = (
        auxrl.make_vec(LEVEL, 3, ["see_obj"], autoreset_mode=mode),
        SyncVectorEnv([Labelled] * 3, autoreset_mode=mode),
    )

    def both(call):
        ours, theirs = map(call, pair)
        assert pair[0].observation_space.contains(ours[0])
        if len(ours) == 5:
            assert ours[1] == pytest.approx(theirs[1]) and data_equivalence(ours[2:4], theirs[2:4])
        assert plain(ours[0]) == plain(theirs[0]) and plain(ours[-1]) == plain(theirs[-1])
        return ours

    random, episodes = np.random.default_rng(0), 0
    for seed in [7, [3, None, 2**40], None]:
        both(lambda env: env.reset(seed=seed))
        for actions in random.integers(3, size=(60, 3)):
            _, _, terminated, truncated, _ = both(lambda env: env.step(actions))
            episodes += (ended := terminated | truncated).sum()
            if mode is AutoresetMode.DISABLED and ended.any():
                both(lambda env: env.reset(options={"reset_mask": ended}))
    assert episodes > 20 and pair[0].metadata["autoreset_mode"] is mode and pair[0].action_space == pair[1].action_space


def test_the_bots_label_solves_the_level_under_gymnasiums_wrappers():
    env = gym.wrappers.vector.RecordEpisodeStatistics(
        auxrl.make_vec("BabyAI-PutNextLocal-v0", 2000, "expert_action,bot_action")
    )
    _, info = env.reset(seed=0)
    assert info["_expert_action"].all() and not info["_bot_action"].any()
    for _ in range(30):
        *_, info = env.step(info["expert_action"])
        assert info["bot_action"][info["_bot_action"]].all()
    assert env.episode_count > 2000 and min(env.return_queue) > 0


def test_unseeded_environments_differ():
    first, second = (auxrl.make_vec("BabyAI-GoToLocal-v0", 8).reset()[0]["image"] for _ in range(2))
    assert len(np.unique(first, axis=0)) > 1 and not np.array_equal(first, second)


def test_mistakes_are_named():
    env = auxrl.make_vec(LEVEL, 2)
    with pytest.raises(gym.error.ResetNeeded):
        env.step([0, 0])
    env.reset(seed=0)
    for mistake, cause in [
        (lambda: env.step([0]), "has 1 entries, not 2"),
        (lambda: env.step([0, 7]), "the action 7 is not"),
        (lambda: env.step([0.5, -1]), "the action 0.5 is not"),
        (lambda: env.reset(seed=[1]), "seeds has 1 entries"),
        (lambda: auxrl.make_vec(LEVEL, 0), "num_envs is 0"),
        (lambda: auxrl.make_vec(LEVEL, 1, ["see_ob"]), "the nearest are see_obj"),
        (lambda: auxrl.make_vec("GoToLocal"), "BabyAI-GoToLocal-v0"),
    ]:
        with pytest.raises(auxrl.Error, match=re.escape(cause)):
            mistake()
