import json
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

from memtrader import (
    clear_trials,
    compare_runs,
    list_trials,
    open_run,
    resume_run,
    run_backtest,
    run_sweep,
    score_decisions,
    write_report,
)
from memtrader.journal.trials import ledger_path
from memtrader.market.synth import synthesize
from memtrader.stats.bootstrap import yearly_gap
from memtrader.stats.selection import best_by_luck, discounted
from tests.variant_simulations import best_is_called_better, other_windows, own_coins, portfolio_rules

SEEDS = 72


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    synthesize(folder := tmp_path_factory.mktemp("market"), seed=3, companies=2, days=90)
    return folder


@pytest.fixture
def run(data):
    return momentum(data)


def momentum(data, ticker="VELQ", **named):
    return run_backtest(ticker, data=data, strategy="momentum", settings={"strategy.days": 3}, warmup=0, **named)


def count(results):
    return results.statistics.trials.count


def test_the_best_of_independent_variants_is_as_lucky_as_the_maximum_of_normal_draws():
    draws = best_by_luck(np.random.default_rng(1).standard_normal((20, 3000)))
    assert np.quantile(draws, 0.95) == pytest.approx(norm.ppf(0.95 ** (1 / 20)), abs=0.12)
    assert draws.mean() == pytest.approx(1.867, abs=0.06)


def test_copies_of_one_variant_count_as_one():
    leads = 0.003 + 0.01 * np.random.default_rng(2).standard_normal(120)
    gap = yearly_gap(leads, 0 * leads, 252)
    found = discounted(gap, 120, np.array([leads * scale for scale in range(1, 73)]))
    assert found.luck == pytest.approx(0, abs=1e-5)
    assert found.left == pytest.approx(252 * leads.mean(), abs=1e-5)
    assert found.beats_luck


@pytest.mark.parametrize("family", [portfolio_rules, own_coins, other_windows])
def test_the_best_of_72_variants_with_no_edge_beats_luck_one_time_in_twenty(family):
    rng = np.random.default_rng(7)
    alone, allowed = np.mean([best_is_called_better(family(rng, 60)) for _ in range(300)], axis=0)
    assert 0.02 <= allowed <= 0.08
    assert allowed < alone


def test_a_real_edge_is_still_found_among_72_variants():
    rng = np.random.default_rng(7)
    assert np.mean([best_is_called_better(portfolio_rules(rng, 250), edge=3)[1] for _ in range(60)]) >= 0.8


def test_each_distinct_scoring_counts_once_even_if_it_trades_alike(run, data):
    assert count(run.results()) == 1
    for _ in range(2):
        for stop in (0.01, 0.98, 0.99):
            run.results({"portfolio.stop_loss": stop})
    momentum(data)
    run.results({"llm.training_cutoff": "2020-01-01", "run.end": run.config.run.end})
    assert count(run.results()) == count(open_run(run.path).results()) == 4


def test_a_sweeps_variants_are_the_same_trials_as_their_scorings(run):
    sweep = run_sweep(run.path, vary={"portfolio.stop_loss": [None, 0.02], "backtest.cost_bps": [7, 20]})
    assert count(run.results()) == 5
    assert [count(run.results(variant.settings)) for variant in sweep.variants] == [5] * 4


def test_a_run_that_grows_stays_one_trial_but_a_chosen_end_is_another(data):
    run = resume_run(momentum(data, end="2024-03-01").path, end="2024-04-15")
    assert [trial["end"] for trial in list_trials().trials] == ["2024-04-15"]
    assert count(run.results({"run.end": "2024-04-01"})) == 2


def test_other_windows_of_the_same_run_count(run):
    for start, end in (("2024-01-10", "2024-02-15"), ("2024-02-16", "2024-03-25"), ("2024-03-26", "2024-05-01")):
        found = run.results({"run.start": start, "run.end": end}).statistics.trials
    assert (found.count, found.on_other_days) == (4, 2)


def test_a_comparison_says_that_its_runs_were_picked_from_more(run, data):
    other = momentum(data, "ORBZ")
    assert "You have tried" not in repr(compare_runs(run, other))
    run.results({"backtest.cost_bps": 1})
    assert "You have tried 3 variants" in repr(compare_runs(run, other))


def test_other_tickers_count_and_other_days_do_not(data):
    early = momentum(data, end="2024-02-20")
    assert count(momentum(data, start="2024-02-15").results()) == 1
    momentum(data, "ORBZ", end="2024-02-20")
    found = early.results().statistics.trials
    assert (found.count, found.on_other_tickers) == (2, 1)


@pytest.mark.slow
def test_a_lead_that_passes_alone_is_called_luck_once_the_other_tries_are_counted(data):
    days = pd.read_csv(data / "prices" / "VELQ.csv").iloc[:-1, 0]
    settings = {"backtest.cost_bps": 0}

    def coin(seed):
        actions = np.random.default_rng(seed).choice(["buy", "sell"], len(days))
        decisions = pd.DataFrame({"date": days, "ticker": "VELQ", "action": actions})
        return score_decisions(decisions, data=data, settings=settings)

    tried = [coin(seed) for seed in range(SEEDS)]
    best = coin(max(range(SEEDS), key=lambda seed: tried[seed].statistics.return_gap.low))
    found, summary = best.statistics.trials, " ".join(repr(best).split())
    assert best.statistics.return_gap.low > 0
    assert found.count == SEEDS
    assert not found.lead.beats_luck
    assert found.lead.left == pytest.approx(best.statistics.return_gap.estimate - found.lead.luck)
    assert found.sharpe_ratio.left < best.metrics["agent"].sharpe_ratio - 1
    assert f"You have tried {SEEDS} variants on these days" in summary
    assert "The lead could be luck." in summary
    assert "more than luck would explain" not in summary
    clear_trials()
    assert "beat buying and holding by more than luck" in " ".join(repr(coin(tried.index(best))).split())


def test_nothing_stored_with_a_run_depends_on_the_ledger(run):
    def stored():
        return {path.name: path.read_bytes() for path in write_report(run.path)}

    before = stored()
    for cost in (1, 2, 3):
        run.results({"backtest.cost_bps": cost})
    assert stored() == before


def test_the_command_lists_and_clears_the_ledger(run, cli):
    scored = json.loads(cli("score", run.path, "--set", "portfolio.stop_loss=0.02", "--json").out)
    assert scored["statistics"]["trials"]["count"] == 2
    _, last = json.loads(cli("trials", "--json").out)["trials"]
    assert last["settings"] == {"portfolio.stop_loss": 0.02, "strategy.days": 3}
    assert last["tickers"] == ["VELQ"]
    assert last["return"] == pytest.approx(scored["metrics"]["agent"]["cumulative_return"])
    assert "stop_loss 0.02" in cli("trials").out
    assert "has 0 trials" in cli("trials", "--clear").out
    assert count(run.results()) == 1


def _damage(path):
    path.write_bytes(b"not a database" * 100)


def _make_a_folder(path):
    path.unlink()
    path.mkdir()


def _run_sql(statement):
    def spoil(path):
        with closing(sqlite3.connect(path)) as ledger:
            ledger.executescript(statement)

    return spoil


@pytest.mark.parametrize(
    "spoil", [_damage, _make_a_folder, _run_sql("PRAGMA user_version = 9"), _run_sql("UPDATE trials SET daily = x'01'")]
)
def test_a_ledger_that_cannot_be_used_fails_no_scoring(run, cli, spoil):
    spoil(ledger_path())
    done = cli("score", run.path, "--json")
    assert done.status == 0
    assert json.loads(done.out)["statistics"]["trials"] is None
    assert "do not allow for other variants" in done.err


def test_a_damaged_ledger_can_be_cleared(run, cli):
    _damage(ledger_path())
    assert "trials --clear" in cli("trials").err
    assert cli("trials", "--clear").status == 0
    assert count(run.results()) == 1


def test_the_ledger_can_be_turned_off(data, monkeypatch):
    usual = ledger_path()
    monkeypatch.setenv("MEMTRADER_TRIALS", "off")
    assert momentum(data).results().statistics.trials is None
    assert not usual.exists()


def test_scorings_at_the_same_time_are_all_noted(run):
    clear_trials()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda cost: open_run(run.path).results({"backtest.cost_bps": cost % 6}), range(12)))
    assert len(list_trials().trials) == 6
