import json
import re
from pathlib import Path

import pytest

from memtrader import ConfigError, RunStoppedError, open_run, run_ablation
from memtrader.market.synth import synthesize
from tests.models import Scripted, decision

pytestmark = pytest.mark.slow


def by_lessons(request):
    """It follows what its lessons did on average, and without any it holds."""
    lessons = re.findall(r'^\[\d+\] After ".*", the stock (rose|fell) ([\d.]+)%', request.prompt[-1].content, re.M)
    total = sum(float(size) * (1 if way == "rose" else -1) for way, size in lessons)
    return decision("buy" if total > 0 else "sell" if total < 0 else "hold")


@pytest.fixture(scope="module")
def ablation(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ablation")
    synthesize(folder / "data", seed=3, companies=1, days=100)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MEMTRADER_CACHE_DIR", str(folder / "cache"))
        settings = {"run.tickers": "VELQ", "run.data": folder / "data", "backtest.allow_short": True}
        settings["agent.preset"] = "classic"
        return run_ablation(settings=settings, out=folder / "out", backend=Scripted(by_lessons))


def days_of(ablation, arm):
    run = open_run(Path(ablation.path, arm))
    return [run.decision("VELQ", line["date"]) for line in run.decisions()]


def test_an_agent_that_follows_its_lessons_finds_the_effects_and_loses_them_with_the_placebo(ablation):
    arms = {arm.name: arm for arm in ablation.arms}
    assert arms["full"].planted.right > 0.8 * arms["full"].planted.days
    assert arms["placebo"].planted.right < 0.65 * arms["placebo"].planted.days
    assert arms["no_reflection"].planted.right == 0
    assert arms["placebo"].gain_of_full.low > 0
    assert (arms["no_long"].differing, arms["no_long"].gain_of_full) == (0, None)
    page = Path(ablation.path, "ablation.html").read_text(encoding="utf-8")
    assert "Full memory did better than" in page
    assert page.count("<circle") == sum(arm.gain_of_full is not None for arm in ablation.arms)


@pytest.mark.parametrize(
    ("arm", "layers"),
    [
        ("full", {"short", "middle", "long", "reflection"}),
        ("today_only", set()),
        ("no_short", {"middle", "long", "reflection"}),
        ("no_middle", {"short", "long", "reflection"}),
        ("no_long", {"short", "middle", "reflection"}),
        ("no_reflection", {"short", "middle", "long"}),
    ],
)
def test_each_arm_recalls_earlier_days_only_from_its_layers_and_reads_the_same_news(ablation, arm, layers):
    own, full = days_of(ablation, arm), days_of(ablation, "full")
    recalled = [memory for day in own for memory in day["recalled"]]
    assert {m["layer"] for m in recalled if m["age"] or m["layer"] == "reflection"} == layers
    leading = [[[m["text"] for m in day["recalled"] if m["reserved"]] for day in days] for days in (own, full)]
    assert leading[0] == leading[1]
    assert any(m["kind"] == "extended_reflection" for m in recalled) == ({"long", "reflection"} <= layers)


@pytest.mark.usefixtures("classic")
def test_a_placebo_lesson_tells_an_earlier_days_outcome_and_the_log_keeps_the_true_one(market, backtest):
    citing = Scripted(
        lambda request: decision("buy", short=request.schema["properties"]["short_memory_index"]["enum"][0])
    )
    true, placebo = (
        backtest("VELQ", market, backend=citing, settings={"agent.placebo": flag}) for flag in (False, True)
    )
    assert [line["outcome"] for line in placebo.decisions()] == [line["outcome"] for line in true.decisions()]
    days = [placebo.decision("VELQ", line["date"]) for line in placebo.decisions()]
    told = [re.search(r"stock (?:(rose|fell) ([\d.]+)|was unchanged)", day["reflection"]) for day in days[:-2]]
    told = [float(found[2] or 0) * (-1 if found[1] == "fell" else 1) for found in told]
    real = [round(100 * day["outcome"]["return"], 1) for day in days[:-2]]
    assert all(change in real[:n] for n, change in enumerate(told) if n)
    # An outcome ends at the next open, so it is known two decisions later.
    # Always long, it is averse exactly when the last three outcomes that it was told add up to a loss.
    clear = [n for n in range(3, len(told)) if abs(sum(told[n - 3 : n])) > 0.3]
    assert [days[n + 1]["stance"] == "averse" for n in clear] == [sum(told[n - 3 : n]) < 0 for n in clear]
    cited = [(n, day["decision"]["short_memory_index"]) for n, day in enumerate(days[:-2]) if told[n]]
    lives = [(n, {(e["date"], e["event"]) for e in placebo.memory("VELQ", id_)["life"]}) for n, id_ in cited if id_ > 0]
    assert lives
    assert all((days[n + 2]["date"], "rewarded" if told[n] > 0 else "penalized") in life for n, life in lives)


def test_an_ablation_that_stops_goes_on_but_not_with_other_settings(market):
    settings = {"run.tickers": "VELQ", "run.data": market, "run.warmup": 0, "run.end": "2024-01-09"}

    def ablate(**more):
        return run_ablation(settings=settings | more, arms="placebo", out="out", backend=Scripted())

    with pytest.raises(RunStoppedError, match=r"In the arm full: .* run this again with --out out"):
        ablate(**{"llm.max_calls": 8})
    with pytest.raises(ConfigError, match=r"agent\.risk = 'adaptive', not 'averse'"):
        ablate(**{"agent.risk": "averse"})
    assert [sum(arm.decisions.values()) for arm in ablate().arms] == [6, 6]
    later = run_ablation(settings=settings, arms="no_long", out="out", backend=Scripted())
    assert [arm.name for arm in later.arms] == ["full", "no_long", "placebo"]


def test_an_arm_that_is_added_later_has_the_settings_that_the_ablation_began_with(market):
    settings = {"run.tickers": "VELQ", "run.data": market, "run.warmup": 0, "run.end": "2024-01-04"}
    own = {"agent.risk": "averse", "intake.max_news": 3}
    run_ablation(settings=settings | own, arms="full", out="out", backend=Scripted())
    run_ablation(settings=settings, arms="classic", out="out", backend=Scripted())
    expected = own | {"agent.preset": "classic", "intake.summarize": True, "memory.short.top_k": 2}
    assert expected.items() <= open_run("out/classic").config.settings().items()


def test_the_command_prints_a_table_and_its_dry_run_counts_intake_once(market, cli, server):
    window = ("VELQ", "--data", market, "--warmup", 0, "--end", "2024-01-09", *server.flags)
    commands = (["backtest"], ["ablate", "--arms", "today_only,placebo,no_reflection"])
    alone, together = (json.loads(cli(*command, *window, "--dry-run", "--json").out) for command in commands)
    intake = [[step for step in each["steps"] if step["job"] == "intake"] for each in (alone, together)]
    assert intake[0] == intake[1]
    assert together["usage"]["calls"] > alone["usage"]["calls"]
    done = cli("ablate", *window, "--arms", "today-only")
    assert "Today's documents only" in done.out
    assert "too short" in done.out
    assert "There is no arm 'lucky'" in cli("ablate", *window, "--arms", "lucky").err


def test_the_arms_without_lessons_or_true_outcomes_have_no_patterns(tmp_path):
    def by_patterns(request):
        pattern = re.search(r"Expect ([+-])", request.prompt[-1].content)
        return decision({"+": "buy", "-": "sell"}[pattern[1]] if pattern else "hold")

    synthesize(tmp_path / "data", seed=3, companies=1, days=60)
    settings = {"run.tickers": "VELQ", "run.data": tmp_path / "data"}
    arms = run_ablation(settings=settings, arms=["no_reflection", "placebo"], backend=Scripted(by_patterns)).arms
    full, *controls = (arm.planted.right / arm.planted.days for arm in arms)
    assert (full > 0.6, controls) == (True, [0, 0])
