"""A study makes a run again once anything that went into it has changed, and only then."""

import shutil
import sys
from pathlib import Path

import pytest

from memtrader import RunStoppedError, open_run, run_ablation, run_sweep, sweep_runs_left
from memtrader.analysis.sweep import worker
from memtrader.prompts import BUILT_IN
from tests.datasets import DAYS, news, snapshot, walk, write_dataset
from tests.models import decision
from tests.servers import llama_cpp

NEWS = [news(f"{day}T12:00Z", f"Acme opens store {n}") for n, day in enumerate(DAYS[:4])]
RULE = "from sizes import ACTION\n\nclass Rule:\n    def decide(self, day):\n        return {'ACME': ACTION}\n"


def write(seed=0, days=6, items=NEWS):
    shutil.rmtree("data", ignore_errors=True)
    write_dataset(Path("data"), {"ACME": walk(DAYS[:days], seed), "BOLT": walk(DAYS[:days], 9)}, {"ACME": items})


def write_features():
    Path("data/features").mkdir()
    Path("data/features/ACME.csv").write_text(f"available_at,rsi\n{DAYS[1]},70\n")


def write_template():
    with Path("own/sentiment.j2").open("a") as file:
        file.write("Be brief.")


@pytest.fixture
def ablate(server):
    write()
    Path("own").mkdir()
    shutil.copy(BUILT_IN / "sentiment.j2", "own")
    settings = server.settings | {"run": {"tickers": "ACME", "data": "data", "warmup": 0}, "prompts.folder": "own"}
    return lambda **more: run_ablation(settings=settings | more, arms="today_only", out="study")


@pytest.fixture
def grid(monkeypatch):
    """A grid whose runs are made in this process, which is quicker."""

    def run(_, config, folder):
        Path("config.json").write_text(config.model_dump_json())
        worker.main(Path("config.json"), folder, Path("problem"))

    monkeypatch.setattr("memtrader.analysis.sweep.process.Processes.run", run)
    monkeypatch.setattr(worker.signal, "signal", lambda *_: None)
    write()

    def written(more):
        Path("grid.toml").write_text(f'data = "data"\n{more}\n[settings]\n"run.warmup" = 0\n')
        return "grid.toml"

    return written


@pytest.mark.slow
@pytest.mark.parametrize(
    "change",
    [
        lambda: write(seed=1),
        lambda: write(items=[*NEWS, news(DAYS[2], "Acme is sued")]),
        write_features,
        write_template,
    ],
    ids=["prices", "an added document", "features", "a template"],
)
def test_an_ablation_makes_its_arms_again_and_keeps_the_old_ones(ablate, change):
    ablate()
    old = snapshot("study/full")
    change()
    ablate()
    assert (snapshot("study/outdated/full-1"), Path("study/outdated/today_only-1").is_dir()) == (old, True)
    assert len(open_run("study/full").decisions()) == 6


@pytest.mark.slow
def test_days_after_the_window_and_rewritten_files_change_nothing(ablate, server):
    ablate()
    write(days=9, items=[*NEWS, news(DAYS[8], "Acme is sued")])
    asked = len(server.requests)
    ablate()
    assert (Path("study/outdated").exists(), len(server.requests)) == (False, asked)


@pytest.mark.slow
def test_other_weights_behind_the_address_make_the_arms_again(ablate, server):
    server.on_decisions(decision("buy"))
    assert ablate().arms[0].decisions["buy"] == 6
    server.listings = llama_cpp("other.gguf")
    server.on_decisions(decision("sell"))
    assert [arm.decisions["sell"] for arm in ablate().arms] == [6, 6]


@pytest.mark.slow
def test_a_study_of_an_earlier_release_is_compared_with_its_journals(ablate):
    ablate()
    Path("study/inputs.json").unlink()
    ablate()
    assert not Path("study/outdated").exists()
    Path("study/inputs.json").unlink()
    write(seed=1)
    ablate()
    assert Path("study/outdated/full-1").is_dir()


@pytest.mark.slow
def test_one_cap_covers_all_the_arms(ablate, server):
    ablate()
    total, in_first = len(server.requests), open_run("study/full").results().usage.calls
    assert in_first < total
    shutil.rmtree("study")
    with pytest.raises(RunStoppedError, match=r"today_only.*max_calls"):
        ablate(**{"llm.max_calls": in_first, "llm.temperature": 0.5})
    assert len(server.requests) == total + in_first


def test_a_sweep_makes_again_only_the_runs_whose_data_changed(grid):
    file = grid('tickers = ["ACME", "BOLT"]\nstrategies = ["momentum"]')
    run_sweep(file)
    assert sweep_runs_left(file) == []
    write(seed=1)
    assert ["ACME" in line for line in sweep_runs_left(file)] == [True]
    run_sweep(file)
    (old,), (new,) = Path("runs/grid/outdated").iterdir(), Path("runs/grid/runs").glob("*ACME*")
    held = [open_run(run).results().metrics["buy_and_hold"].cumulative_return for run in (old, new)]
    assert (held[0] != held[1], sweep_runs_left(file)) == (True, [])


@pytest.mark.parametrize("name", ["rule.py:Rule", "rule:Rule"])
def test_a_sweep_notices_a_change_in_a_module_that_its_strategy_imports(grid, name, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("rule.py").write_text(RULE)
    Path("sizes.py").write_text("ACTION = 'buy'")
    file = grid(f'tickers = ["ACME"]\nstrategies = ["{name}"]')
    run_sweep(file)
    Path("unrelated.py").write_text("1")
    assert sweep_runs_left(file) == []
    Path("sizes.py").write_text("ACTION = 'sell'")
    assert len(sweep_runs_left(file)) == 1


def test_a_sweep_notices_a_change_in_a_file_that_its_strategy_reads_and_not_in_one_that_it_writes(grid):
    Path("reads.py").write_text(
        "class Rule:\n    def decide(self, day):\n        print(day.date, file=open('log.txt', 'a'))\n"
        "        return {'ACME': open('action.txt').read()}\n"
    )
    Path("action.txt").write_text("buy")
    file = grid('tickers = ["ACME"]\nstrategies = ["reads.py:Rule"]')
    run_sweep(file)
    Path("log.txt").write_text("")
    assert sweep_runs_left(file) == []
    Path("action.txt").write_text("sell")
    assert len(sweep_runs_left(file)) == 1


@pytest.mark.slow
def test_weights_that_cannot_be_checked_are_said_to_be_so(ablate, server, caplog):
    ablate(), ablate()
    assert "what it serves" not in caplog.text
    server.listings = {}
    ablate()
    assert "does not say what it serves" in caplog.text
