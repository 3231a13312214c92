import threading
import time
from itertools import pairwise

import pytest

from memtrader import RunStoppedError, resume_run
from memtrader.market.synth import synthesize
from tests.journals import contents
from tests.servers import refusal

pytestmark = pytest.mark.slow


@pytest.fixture
def five(tmp_path):
    return synthesize(tmp_path / "five", companies=5, days=6), tmp_path / "five"


def test_a_day_s_tickers_are_in_the_server_at_the_same_time(server, five, backtest):
    together = threading.Barrier(5, timeout=30)

    def wait_for_the_others(_):
        together.wait()

    server.on_decisions(wait_for_the_others)
    assert backtest(*five, backend=None, settings=server.settings | {"llm.retries": 0}).results().days == 6


def test_the_next_day_s_intake_goes_out_while_this_day_is_decided(server, market, backtest):
    backtest("VELQ", market, backend=None, end="2024-01-04", settings=server.settings)
    so_far, last_decision, later, overlapped = list(server.requests), server.decisions[-1], threading.Event(), []

    def hold_the_decision(body):
        if body not in so_far:
            later.set()
        elif body == last_decision:
            overlapped.append(later.wait(30))

    server.intercept = hold_the_decision
    backtest("VELQ", market, backend=None, end="2024-01-10", settings=server.settings)
    assert overlapped == [True]


def test_concurrency_is_bounded_and_changes_nothing_in_the_journal(server, five, backtest):
    server.intercept = lambda body: time.sleep(len(str(body)) % 7 / 200)
    runs, peaks = [], []
    for concurrency in (1, 3):
        runs.append(backtest(*five, backend=None, settings=server.settings | {"llm.concurrency": concurrency}))
        peaks.append(server.most_at_once)
    assert peaks == [1, 3]
    assert contents(runs[0].path) == contents(runs[1].path)
    assert runs[0].results().usage == runs[1].results().usage


def test_a_rate_limit_spaces_the_requests(server, five, backtest):
    times = []
    server.intercept = lambda _: times.append(time.monotonic())
    began = time.monotonic()
    backtest(*five, backend=None, end="2024-01-02", settings=server.settings | {"llm.requests_per_minute": 300})
    assert len(times) > 8
    assert all(moment - began >= 0.2 * n for n, moment in enumerate(times))
    assert sorted(b - a for a, b in pairwise(times))[len(times) // 2] > 0.1


def test_replies_under_way_when_another_request_fails_are_kept_and_counted(server, five, backtest, tmp_path):
    together, answered = threading.Barrier(5, timeout=30), []

    def fail_one_before_the_others_answer(body):
        if together.wait() == 0:
            return refusal(401, "The key was revoked.")
        time.sleep(0.3)
        return answered.append(body)

    server.on_decisions(fail_one_before_the_others_answer)
    with pytest.raises(RunStoppedError, match="revoked"):
        backtest(*five, backend=None, settings=server.settings, out=tmp_path / "run")
    server.intercept = lambda _: None
    usage = resume_run(tmp_path / "run").results().usage
    assert [server.requests.count(body) for body in answered] == [1] * 4
    assert usage.calls == len(server.requests) - 1
