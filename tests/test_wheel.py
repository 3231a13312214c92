"""The package as pip installs it for a user: with no extra, no pinned versions and no checkout. See make test-wheel."""

import json
import os
import subprocess
from pathlib import Path

import pytest

COMMAND = os.environ.get("MEMTRADER_TEST_COMMAND")
pytestmark = pytest.mark.skipif(not COMMAND, reason="make test-wheel installs the package and runs this")


def installed(*arguments, status=0):
    done = subprocess.run([COMMAND, *map(str, arguments)], capture_output=True, text=True)
    assert done.returncode == status, done.stderr
    return done.stderr if status else done.stdout


def test_a_served_model_needs_no_extra(server):
    installed("data", "synth", "--out", "data", "--days", 30)
    window = ("--data", "data", "--warmup", 2, "--end", "2024-01-10")
    results = json.loads(installed("backtest", "VELQ", *window, *server.flags, "--out", "run", "--json"))
    assert (sum(results["decisions"].values()), results["decisions"]["failed"]) == (5, 0)
    assert "VELQ" in Path("run/report.html").read_text(encoding="utf-8")
    assert installed("memory", "run", "--search", "orders", "--json")
    assert json.loads(installed("audit", "run", "--json"))["passed"] is True
    Path("news.txt").write_text("Orders rose.")
    labelled = json.loads(installed("text", "classify", "news.txt", "--task", "sentiment", *server.flags, "--json"))
    assert labelled["prediction"] in ("positive", "negative", "neutral")


def test_all_the_missing_extras_are_named_at_once():
    assert 'pip install ".[local]"' in installed("demo", status=2)
    Path("train.csv").write_text("text,label\nOrders rose,positive\nOrders fell,negative\n")
    assert 'pip install ".[local,eval]"' in installed("text", "finetune", "train.csv", "--out", "model", status=2)
