import random
import warnings
import zlib
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.utils.env_checker import check_env
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from stable_baselines3.common import env_checker

from memtrader.earnings_rl.call_account import CallAccount, figures
from memtrader.earnings_rl.environment import ACTIONS, CallEnv
from memtrader.earnings_rl.features import Episode
from memtrader.earnings_rl.ppo import TransformerReader
from memtrader.earnings_rl.settings import Recipe, TradingTerms
from memtrader.rules import Action
from tests.live_calls import PACE, call_of

BUY, SELL, HOLD = Action.BUY, Action.SELL, Action.HOLD


def episode_of(call, context=2):
    vectors = [np.random.default_rng(zlib.crc32(step.text.encode())).uniform(-1, 1, 4) for step in call.steps]
    return Episode.of(call, np.array(vectors, np.float32), context)


def played(call, actions, **recipe):
    """The observation before each action, and the reward after it."""
    env = CallEnv([episode_of(call)], Recipe(**recipe))
    first = env.reset(seed=0)[0]
    steps = [env.step(ACTIONS.index(action)) for action in actions[: len(call.steps)]]
    return [first, *(step[0] for step in steps[:-1])], [step[1] for step in steps]


@pytest.fixture
def call():
    """Its orders fill at 100, 110 and 99, and it closes out at 118.8."""
    prices = {0: 50, 6: (100, 101, 5), 11: (110, 90, 5), 16: (99, 98, 5), 80: (120, 118.8, 5), 90: 1}
    return call_of(["One.", "Two.", "Three."], prices)


def test_gymnasiums_and_stable_baselines_checkers_pass(call):
    episodes = [episode_of(call), episode_of(call_of(["Four.", "Five."], dict.fromkeys(range(20), 7)))]
    with warnings.catch_warnings(action="error"):
        spec = gymnasium.envs.registration.EnvSpec("Call-v0", lambda: CallEnv(episodes, Recipe()))
        check_env(gymnasium.make(spec).unwrapped)
        env_checker.check_env(CallEnv(episodes, Recipe()))
    env = CallEnv(episodes, Recipe())
    assert len({env.reset(seed=seed)[0].tobytes() for seed in range(20)}) == 2


@settings(max_examples=40, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(seed=st.integers(0, 10**6), cut=st.integers(0, 10), density=st.sampled_from([0.08, 0.5, 1]))
def test_later_sentences_and_bars_change_no_earlier_observation(seed, cut, density):
    rng, moment = random.Random(seed), PACE * (cut + 1)

    def bars(first, last):
        traded = [second for second in range(first, last) if rng.random() < density]
        return {second: (rng.uniform(99, 101), rng.uniform(99, 101), rng.randrange(1, 999)) for second in traded}

    past, said = bars(rng.choice([-400, 0, 12]), moment), [f"Sentence {n}." for n in range(cut + 1)]
    actions, seen = rng.choices(ACTIONS, k=30), []
    for _ in range(2):
        later = [f"Other {rng.random()}." for _ in range(rng.randrange(1, 9))]
        call = call_of(said + later, past | bars(moment, 140) | {140: 100})
        seen.append(played(call, actions, allow_short=True)[0])
    assert np.array_equal(seen[0][: cut + 1], seen[1][: cut + 1])
    assert not np.array_equal(seen[0][cut + 1], seen[1][cut + 1])


def test_an_observation_has_the_text_its_context_the_market_the_position_and_the_balance(call):
    (first, second, third), vectors = played(call, [BUY, HOLD, HOLD], cost_bps=0)[0], episode_of(call, 0).text
    assert third[:8] == pytest.approx([*vectors[2], *(vectors[0] + vectors[1]) / 2])
    assert first[-2:].tolist() == [0, 0]
    assert second[-2:] == pytest.approx([1, 1])  # Bought at 100, and last seen at 101.
    small = call_of(["One.", "Two.", "Three."], {-20: 100, -1: 102, 4: 101, 14: 103, 15: 500, 16: 1})
    moves = played(small, [HOLD] * 3)[0][2][8:12]
    assert moves == pytest.approx(100 * np.log([103 / 101, 103 / 100, 103 / 100, 103 / 102]))


def test_a_longer_bar_is_seen_only_when_it_is_over():
    call = call_of([f"Line {n}." for n in range(13)], {60 * n: 100 + n for n in range(-10, 3)} | {907: 1})
    assert episode_of(call).marks.tolist() == [99] * 11 + [100] * 2


def test_the_transformer_cannot_attend_forward():
    torch.manual_seed(0)
    reader, window = TransformerReader(gymnasium.spaces.Box(-1, 1, (6, 20))), torch.randn(3, 6, 20)
    changed = torch.cat([window[:, :4], torch.randn(3, 2, 20)], dim=1)
    for is_training in (True, False):  # Torch has a faster path for the second.
        with torch.set_grad_enabled(is_training):
            before, after = (reader.train(is_training).states(each) for each in (window, changed))
            assert torch.equal(before[:, :4], after[:, :4])
            assert not torch.allclose(reader(window), reader(torch.cat([-window[:, :1], window[:, 1:]], dim=1)))


def test_the_shaped_reward_is_on_the_move_after_the_action(call):
    assert played(call, [BUY, SELL, HOLD])[1] == pytest.approx([2 * 10 + 10, -2 * -10, -0.001])
    assert played(call, [SELL, HOLD, BUY], allow_short=True)[1] == pytest.approx([-2 * 10 - 10, 10, 2 * 20 + 20])


def test_the_profit_rewards_add_up_to_the_return_after_costs(call):
    rewards = played(call, [BUY, SELL, BUY], reward="profit", cost_bps=100)[1]
    assert rewards[0] == pytest.approx(100 * (1.1 / 1.01 - 1))
    assert sum(rewards) == pytest.approx(100 * (1.1 * 1.2 * (0.99 / 1.01) ** 2 - 1))


def test_a_short_gains_what_the_price_loses_and_pays_both_ways(call):
    account = CallAccount.after(call, TradingTerms(cost_bps=100, allow_short=True), [HOLD, SELL, BUY])
    shares = 1 / (110 * 1.01)
    covered = 1 + shares * (110 * 0.99 - 99 * 1.01)
    assert (account.equity[-1], account.trades) == (pytest.approx(covered * 1.2 * 0.99 / 1.01), 3)


def test_the_figures_match_values_worked_out_by_hand(call):
    calls, terms = [call, call_of(["One."], {6: 100, 70: 96}, Path(), "other")], TradingTerms(cost_bps=0)
    found = figures([[CallAccount.after(each, terms, [BUY] * len(each.steps)) for each in calls]], calls, terms)
    reach = 12.7062 * 0.114  # Student's t for one degree of freedom, times the standard error.
    assert list(found["mean_return"].values()) == pytest.approx([0.074, 0.074 - reach, 0.074 + reach], abs=1e-4)
    others = [found[key] for key in ("least_return", "greatest_return", "sharpe_ratio", "mean_drawdown", "trades")]
    assert others == pytest.approx([-0.04, 0.188, 0.074 / (0.114 * 2**0.5), (0.1 + 0.04) / 2, 2])
