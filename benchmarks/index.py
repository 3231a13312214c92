"""The momentum rule on an index, beside one Cerebro that runs the same rule. Linux only.

python -m benchmarks.index TICKERS DAYS [--no-cerebro]
"""

import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

import backtrader as bt
import pandas as pd

from benchmarks.workload import write_market
from memtrader import run_backtest
from memtrader.rules import MOMENTUM_DAYS


class Momentum(bt.Strategy):
    def next(self):
        for data in self.datas if len(self) > MOMENTUM_DAYS else ():
            is_rising = data.close[0] > data.close[-MOMENTUM_DAYS]
            if is_rising != bool(self.getposition(data).size):
                self.order_target_percent(data, is_rising * 0.95 / len(self.datas))


def plain_cerebro(data: Path) -> str:
    frames = [pd.read_csv(path, index_col="date", parse_dates=True) for path in (data / "prices").iterdir()]
    began, cerebro = time.process_time(), bt.Cerebro()
    for frame in frames:
        cerebro.adddata(bt.feeds.PandasData(dataname=frame.assign(high=frame.max(axis=1), low=frame.min(axis=1))))
    cerebro.broker.set_cash(1e9)
    cerebro.addstrategy(Momentum)
    cerebro.run(stdstats=False)
    return f"one Cerebro: {time.process_time() - began:.0f} s"


def whole_run(data: Path) -> str:
    tickers, began = sorted(path.stem for path in (data / "prices").iterdir()), time.process_time()
    repr(run_backtest(tickers, data=data, strategy="momentum", out=data.with_name("run")).results())
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    return f"memtrader, with its statistics and report: {time.process_time() - began:.0f} s and {peak:.2f} GB"


if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        market = write_market(Path(folder, "data"), int(sys.argv[1]), int(sys.argv[2]), news_a_day=0)
        for job in [whole_run] if sys.argv[3:] else [whole_run, plain_cerebro]:
            with ProcessPoolExecutor(1) as process:
                print(process.submit(job, market).result(), flush=True)
