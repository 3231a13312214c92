import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import expect

from memtrader import train_policy
from memtrader.earnings_rl import checkpoints, ppo
from memtrader.earnings_rl.prepared import load_calls, save_calls
from memtrader.earnings_rl.settings import Recipe
from memtrader.earnings_rl.training import training_calls
from memtrader.rules import Action
from tests.hostile import HOSTILE
from tests.live_calls import planted
from tests.texts import tiny_encoder

POLICIES = ("mlp", "gru", "transformer", "recurrent")
BRIEF = ("--steps", 256, "--rollout", 128, "--epochs", 2)


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    return tiny_encoder(tmp_path_factory.mktemp("encoder"))


@pytest.fixture(scope="module")
def calls(tmp_path_factory):
    return planted(tmp_path_factory.mktemp("calls"), delay=0, count=30)


@pytest.fixture
def train(cli, encoder, calls):
    return lambda out, *options, calls=calls: cli("calls", "train", calls, "--out", out, "--encoder", encoder, *options)


@pytest.fixture
def evaluate(cli):
    def run(*arguments):
        done = cli("calls", "evaluate", "--sentiment-model", "none", *arguments, "--json")
        assert done.status == 0, done.err
        return json.loads(done.out)

    return run


@pytest.mark.slow
def test_all_policies_beat_random_on_held_out_calls_with_a_planted_cue(train, evaluate):
    for policy in POLICIES:
        train(policy, "--policy", policy, "--steps", 3072, "--rollout", 512, "--reward", "profit")
    found = evaluate(*POLICIES)
    assert found["calls"] == [f"VELQ-{day}" for day in range(24, 30)]
    for own in found["policies"]:
        assert min(own["leads"]["random"]["low"], own["leads"]["buy_and_hold"]["low"], own["mean_return"]["low"]) > 0.01


def test_validation_prefers_not_trading_to_luck_and_a_small_edge_to_not_trading():
    rng = np.random.default_rng(0)
    trainings = [[ppo.reward_beyond_luck(rng.normal(0, 0.1, (7, 300))) for _ in range(20)] for _ in range(200)]
    assert np.mean([max(scores) > 0 for scores in trainings]) < 0.06
    assert ppo.reward_beyond_luck(np.zeros((7, 300))) == 0 < ppo.reward_beyond_luck(rng.normal(0.025, 0.1, (2, 300)))
    # Two calls that end alike are no evidence, if each swung far on its way.
    assert ppo.reward_beyond_luck([[2, -1], [-1, 2]]) == (2 - 3 * 1.5 * 2) / 2


@pytest.mark.slow
def test_those_that_remember_beat_the_mlp_where_the_cue_pays_three_sentences_later(train, evaluate, tmp_path):
    delayed = planted(tmp_path, delay=3, count=40)
    # Later rewards are only noise to a step here, and with them the result hangs on the processor's last digits.
    options = ("--context", 0, "--gamma", 0, "--steps", 4096, "--rollout", 512)
    for policy in POLICIES:
        train(policy, "--policy", policy, *options, "--validation", 0, calls=delayed)
    mlp, *others = (own["returns"][0] for own in evaluate(*POLICIES)["policies"])
    for returns in others:
        assert sum(returns) / len(returns) > sum(mlp) / len(mlp) + 0.025


@pytest.mark.slow
def test_a_seed_repeats_its_policy_and_seeds_are_pooled(train, evaluate):
    for name, seed in {"a": 0, "b": 0, "c": 1}.items():
        train(name, *BRIEF, "--policy", "gru", "--seed", seed)
    a, b, c = (Path(name, "policy.safetensors").read_bytes() for name in "abc")
    assert a == b != c
    train("d", *BRIEF, "--policy", "gru", "--reward", "profit")
    pooled, other = evaluate("a", "c", "d")["policies"]
    assert (pooled["seeds"], len(pooled["returns"]), other["seeds"]) == ([0, 1], 2, [0])
    assert ("reward shaped" in pooled["name"], "reward profit" in other["name"]) == (True, True)


@pytest.mark.slow
@pytest.mark.parametrize("policy", ["gru", "recurrent"])
def test_a_stopped_training_ends_as_one_that_never_stopped(train, cli, monkeypatch, policy):
    brief, update, starts = ("--steps", 512, "--rollout", 128, "--epochs", 2, "--policy", policy), ppo._update, []
    train("calm", *brief)

    def interrupted(model, steps):
        starts.append(steps)
        if len(starts) == 4:
            raise KeyboardInterrupt
        return update(model, steps)

    monkeypatch.setattr(ppo, "_update", interrupted)
    assert "goes on from the last checkpoint" in train("policy", *brief).err
    assert "not finished" in cli("calls", "evaluate", "policy").err
    assert "unfinished training with --seed 0" in train("policy", *brief, "--seed", 1).err
    found, calm = json.loads(train("policy", *brief, "--json").out), json.loads(Path("calm/policy.json").read_text())
    assert (found["resumed_at"], found["updates"]) == ([384], calm["updates"])
    assert Path("policy/policy.safetensors").read_bytes() == Path("calm/policy.safetensors").read_bytes()
    assert sorted(path.name for path in Path("policy").iterdir()) == ["policy.json", "policy.safetensors"]
    assert "never overwritten" in train("policy", *BRIEF).err


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({}, {"steps": 409_600, "patience": 10, "validation": 0.2, "gamma": 0.99, "weight_decay": 0, "cost_bps": 5}),
        ({"steps": 64}, {"patience": 0}),
        ({"reward": "profit"}, {"gamma": 0.5, "weight_decay": 10}),
        ({"account": "paper"}, {"cost_bps": 0}),
    ],
)
def test_the_recipes_own_defaults_are_those_of_a_new_training(given, expected):
    assert Recipe(**given).model_dump(include=set(expected)) == expected


def test_a_training_that_release_0_1_began_goes_on_with_its_settings(train, monkeypatch):
    def saved_as_then(tensors, path, about):
        record = json.loads(about["record"])
        for key in ("account", "patience", "validation", "weight_decay"):
            del record["recipe"][key]
        write(tensors, path, {"record": json.dumps(record)})
        raise KeyboardInterrupt

    options, write = (*BRIEF, "--reward", "profit"), checkpoints.write_weights
    with monkeypatch.context() as patch:
        patch.setattr(checkpoints, "write_weights", saved_as_then)
        train("policy", *options, "--validation", 0, "--weight-decay", 0, "--gamma", 0.99)
    assert "unfinished training with --gamma 0.99" in train("policy", *options, "--gamma", 0.5).err
    found = json.loads(train("policy", *options, "--json").out)
    assert [found["recipe"][key] for key in ("validation", "weight_decay", "gamma")] == [0, 0, 0.99]
    assert found["resumed_at"] == [128]


def test_only_calls_after_every_policys_training_are_scored(train, evaluate, cli):
    for name, until in {"early": "2025-02-01", "late": "2025-02-26", "all": "2026-01-01"}.items():
        train(name, *BRIEF, "--until", until)
    assert len(evaluate("early")["calls"]) == 27
    both = evaluate("early", "late")
    assert (both["calls"], both["earlier_calls"], len(both["policies"])) == (["VELQ-28", "VELQ-29"], 28, 2)
    done = cli("calls", "evaluate", "all")
    assert (done.status, "None of the 30 call(s) begins after 2025-02-28" in done.err) == (2, True)


def test_the_split_goes_by_time_and_never_inside_a_date(calls):
    every = load_calls([calls])[:10]
    days = dict(zip("jihgfedcba", [0, 1, 2, 3, 4, 5, 6, 7, 7, 9], strict=True))
    save_calls(
        [every[day].model_copy(update={"call": name, "ticker": name}) for name, day in days.items()],
        Path("mixed"),
        False,
    )
    assert [call.call for call in training_calls(load_calls([Path("mixed")]), None)] == list("jihgfed")


def test_later_calls_change_nothing_that_is_learned(train, calls):
    shutil.copytree(calls, "fewer", ignore=shutil.ignore_patterns("VELQ-2[4-9].json"))
    train("a", *BRIEF)
    train("b", *BRIEF, "--until", "2026-01-01", calls="fewer")
    assert Path("a/policy.safetensors").read_bytes() == Path("b/policy.safetensors").read_bytes()


@pytest.mark.slow
def test_the_baselines_trade_by_the_same_account(train, evaluate, calls):
    train("policy", *BRIEF, "--until", "2025-02-27")
    call, fee = load_calls([calls])[-1], 0.002
    fills = [*(call.bars.open[at] for at in call.fills), call.bars.close[-1]]
    model = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
    found = evaluate("policy", "--cost-bps", 20, "--sentiment-model", f"encoder:{model}")["baselines"]
    assert found["buy_and_hold"]["returns"] == [[pytest.approx(fills[-1] / fills[0] * (1 - fee) / (1 + fee) - 1)]]
    growth = 1.0
    for n, step in enumerate(call.steps):
        growth *= fills[n + 1] / fills[n] if "rose" in step.text else 1
    assert found["sentiment"]["before_costs"]["value"] == pytest.approx(growth - 1)
    assert (len(found["random"]["returns"]), found["never_trade"]["returns"]) == (10, [[0]])


def test_it_trains_until_the_curve_is_flat_and_keeps_the_best_checkpoint_on_the_validation_calls(calls, encoder):
    found = train_policy(calls, out="policy", encoder=encoder, rollout=256, steps=10**6, patience=2)
    rewards = [update["mean_reward"] for update in found["updates"]]
    assert 4 < len(rewards) < 60
    assert found["kept_steps"] == max(found["updates"][::-1], key=lambda update: update["validation"])["steps"]


def test_the_papers_account_trades_one_share_of_ten_thousand_for_free(train, evaluate, calls):
    train("policy", *BRIEF, "--until", "2025-02-27", "--account", "paper")
    call, found = load_calls([calls])[-1], evaluate("policy")
    gains = [call.bars.close[-1] - call.bars.open[at] for at in call.fills]
    assert (found["cost_bps"], found["baselines"]["buy_and_hold"]["returns"]) == (
        0,
        [[pytest.approx(sum(gains) / 10_000)]],
    )


@pytest.mark.slow
def test_the_page_of_the_papers_account_counts_its_shares(train, cli, visit, monkeypatch):
    train("policy", *BRIEF, "--until", "2025-02-27", "--account", "paper")
    monkeypatch.setattr("memtrader.earnings_rl.environment.ACTIONS", [Action.BUY] * 3)
    cli("calls", "evaluate", "policy", "--sentiment-model", "none")
    page = visit(Path("policy/evaluation.html").resolve())
    assert page.locator("#sentences td:nth-child(5)").all_inner_texts()[:4] == ["1", "2", "3", "4"]


def test_the_page_replays_a_call_keeps_its_text_as_text_and_labels_estimates(train, calls, cli, visit):
    *earlier, last = load_calls([calls])
    first = last.sentences[0].model_copy(update={"text": HOSTILE, "speaker": HOSTILE, "estimated": True})
    save_calls([*earlier, last.model_copy(update={"sentences": [first, *last.sentences[1:]]})], Path("own"), False)
    train("policy", *BRIEF, calls="own")
    printed = cli("calls", "evaluate", "policy", "--sentiment-model", "none").out
    assert ("ESTIMATED TIMES: under 1%" in printed, "a margin of 240 s" in printed) == (True, True)
    found = json.loads(Path("policy/evaluation.json").read_text())
    page = visit(Path("policy/evaluation.html").resolve())
    titles = ("Return of each call", "Replay of VELQ-29")
    expect(page.locator("h2")).to_have_text([f"{title}, on estimated times" for title in titles])
    expect(page.locator("#boxes rect")).to_have_count(4)
    marks = page.locator("#chart a").evaluate_all("marks => marks.map(mark => mark.getAttribute('class'))")
    assert marks == [step["action"] for step in found["replay"]["steps"]]
    assert found["replay"]["steps"][-1]["gain"] == found["policies"][0]["returns"][0][-1]
    page.locator("#chart a").nth(30).click()
    expect(page.locator("tr:target")).to_contain_text(last.sentences[30].text)
    expect(page.locator("#sentence-1")).to_contain_text("<script>")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--policy lstm", "--policy lstm cannot be used"),
        ("--reward luck", "--reward luck cannot be used"),
        ("--window 4", "--window is for --policy gru"),
        ("--rollout 100", "multiple of both"),
        ("--until 2020-01-01", "leaves no call to learn from"),
        ("--until soon", "not a date"),
    ],
)
def test_a_wrong_option_is_explained(train, options, message):
    done = train("policy", *options.split())
    assert (done.status, message in done.err, Path("policy").exists()) == (2, True, False)


def test_damaged_weights_and_mismatched_policies_are_refused(train, cli):
    train("policy", *BRIEF)
    train("short", *BRIEF, "--allow-short")
    assert "may sell short and others not" in cli("calls", "evaluate", "policy", "short").err
    shutil.copytree("policy", "copy")
    assert "are the same training" in cli("calls", "evaluate", "policy", "copy", "--sentiment-model", "none").err
    assert "none of the test calls" in cli("calls", "evaluate", "policy", "--replay", "VELQ-00").err
    Path("policy/policy.safetensors").write_bytes(b"cut")
    done = cli("calls", "evaluate", "policy", "--sentiment-model", "none")
    assert (done.status, "policy.safetensors is missing or damaged" in done.err) == (2, True)
