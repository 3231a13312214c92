import json
import os
import re
import shutil
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import pytest

from memtrader import run_backtest
from memtrader.market.episodes import demo_episodes
from memtrader.market.synth import synthesize
from memtrader.prompts import Templates
from tests.models import Scripted, ScriptedScorer
from tests.releases.surface import keys, lost

HERE = Path(__file__).parent
RELEASES = ("0.1", "0.2", "0.3")
# Each needs a gain for users, and a step in the changelog.
REMOVED_ON_PURPOSE = re.compile(
    r"config agent\.feedback$|json .*\.agent\.feedback$"
    # These are null in the tour's runs, where the momentum rule has fewer than twenty dates.
    r"|json .*\.cross_section\.(baselines|lead_over)\.momentum\.\w+\."
)
# The table of templates shows these as code too, though they are values and no variables.
VALUES_IN_THE_TABLE = {"decision.j2: earned", "summary_repair.j2: summary", "summary_repair.j2: headline"}
# compare lists the settings in which two runs differ, and the tour's two presets now agree on this one.
NO_LONGER_DIFFERS = "json compare: .differences.intake.max_news"


def promised(release):
    return (HERE / f"{release}-surface.txt").read_text().splitlines()


@pytest.fixture(scope="module")
def current(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tour")
    environment = os.environ | {"PYTHONPATH": str(HERE.parents[1]), "MEMTRADER_CACHE_DIR": str(folder / "cache")}
    for script in ("tour.py", "surface.py"):
        command = [sys.executable, HERE / script, "--all"]
        done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr[-3000:]
    return (folder / "surface.txt").read_text().splitlines()


@pytest.mark.slow
@pytest.mark.parametrize("release", RELEASES)
def test_nothing_that_a_release_promised_is_gone(current, release):
    gone = [line for line in lost(promised(release), current) if line != NO_LONGER_DIFFERS]
    assert [line for line in gone if not REMOVED_ON_PURPOSE.match(line)] == []


@pytest.mark.slow
@pytest.mark.slow
def test_every_template_still_gets_the_variables_that_a_release_promised(backtest, market, cli, server, monkeypatch):
    passed, render = defaultdict(set), Templates.text

    def recording(templates, name, /, **values):
        inner = {key: vars(value) if key == "item" else value for key, value in values.items()}
        inner = json.loads(json.dumps(inner, default=str))
        passed[f"{name}.j2"] |= {path.rpartition(".")[2] for path in keys(inner)}
        return render(templates, name, **values)

    monkeypatch.setattr(Templates, "text", recording)
    data = shutil.copytree(market, Path("data"))
    (data / "features").mkdir()
    (data / "features" / "VELQ.csv").write_text("available_at,score\n2024-01-02,1\n")
    backtest("VELQ", data, backend=ScriptedScorer(), end="2024-01-05")
    synthesize(Path("linked"), companies=1, days=40, episodes=demo_episodes("Velquorin"))
    run_backtest("VELQ", data="linked", warmup=0, end="2024-01-24", settings=server.settings, out="served")
    pot = {"portfolio.sizing": "equal", "run.end": "2024-01-08"}
    backtest(["VELQ", "ORBZ"], market, backend=Scripted(), settings=pot)
    passed["portfolio.j2"] = passed["decision.j2"]  # The decision's template includes it.
    assert cli("ask", "served", "Why did you trade?").status == 0
    Path("a.txt").write_text("Gold rises.")
    for command in ("classify --labels up,down", "summarize --headline", "entities"):
        assert cli("text", *command.split(), "a.txt", *server.flags).status == 0
    wanted = (line.split()[1:] for release in RELEASES for line in promised(release) if line[:9] == "variable ")
    missing = [f"{name} {variable}" for name, variable in wanted if variable not in passed[name.rstrip(":")]]
    assert set(missing) == VALUES_IN_THE_TABLE


def test_additions_are_allowed_and_a_loss_or_a_new_requirement_is_not():
    released = ["flag memtrader log --wrong", "needs open_run(path)"]
    assert lost(released, ["flag memtrader log --wrong", "flag memtrader log --new", "needs open_run()"]) == []
    assert lost(released, ["needs open_run(path, mode)"]) == [released[0], "open_run now needs path, mode"]
