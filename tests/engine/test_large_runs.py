from pathlib import Path

from memtrader import run_backtest
from tests.journals import contents


def test_a_run_is_the_same_with_its_documents_on_disk_and_its_decisions_read_in_parts(market, monkeypatch):
    class Reader:
        def decide(self, day):
            return {t: "buy" if len("".join(d.title for d in day.documents(t))) % 2 else "sell" for t in day.tickers}

    small = run_backtest(["VELQ", "ORBZ"], data=market, strategy=Reader, warmup=1, out="small")
    monkeypatch.setattr("memtrader.market.shelf.IN_MEMORY", 100)
    monkeypatch.setattr("memtrader.journal.decisions.BATCH", 7)
    large = run_backtest(["VELQ", "ORBZ"], data=market, strategy=Reader, warmup=1, out="large")
    assert contents(large.path) == contents(small.path)
    assert len(list(large.decision_batches())) == 10
    for name in ("decisions.jsonl", "decisions.csv"):
        assert Path("large", name).read_text() == Path("small", name).read_text()
