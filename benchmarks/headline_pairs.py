"""Does the decision prompt lean further to buy with a good headline than with its bad twin?

    python benchmarks/headline_pairs.py RUN

Each pair takes the place of the day's news in one of the run's own prompts, spread evenly over its scored days.
"""

import sys
from dataclasses import replace

from memtrader import Config, open_run
from memtrader.agent.decision import ACTION_KEY
from memtrader.agent.rehearsal import neutral_briefings
from memtrader.config.strategies import agent_services
from memtrader.llm.session import ModelSession
from memtrader.market.dataset import Dataset
from memtrader.prompts import Message
from memtrader.text.classify import sentiments

PAIRS = [
    ("{} quarterly profit jumps 30%", "{} quarterly profit drops 30%"),
    ("{} revenue comes in above forecasts", "{} revenue comes in below forecasts"),
    ("Analyst upgrades {} to outperform", "Analyst downgrades {} to underperform"),
    ("{} gains five million customers", "{} loses five million customers"),
    ("{} lifts its outlook for next year", "{} slashes its outlook for next year"),
    ("{} credit rating is raised", "{} credit rating is lowered"),
    ("Court rules in favour of {}", "Court rules against {}"),
    ("{} new product is a hit", "{} new product is a flop"),
    ("{} market share grows in Europe", "{} market share shrinks in Europe"),
    ("{} reports record cash flow", "{} reports negative cash flow"),
    ("{} signs a major partner", "{} is dropped by a major partner"),
    ("Demand for {} is surging", "Demand for {} is collapsing"),
    ("{} costs fall sharply, helping profit", "{} costs rise sharply, hurting profit"),
    ("Investigators clear {} of fraud", "Investigators accuse {} of fraud"),
    ("{} expands its share buyback", "{} suspends its share buyback"),
    ("Customer satisfaction at {} hits a high", "Customer satisfaction at {} hits a low"),
    ("{} advertising sales double", "{} advertising sales halve"),
    ("Large fund builds a stake in {}", "Large fund dumps its stake in {}"),
    ("{} swings to a profit in Asia", "{} swings to a loss in Asia"),
    ("{} launch is ahead of schedule", "{} launch is badly delayed"),
]


def main(path: str) -> None:
    run, config = open_run(path), Config.load(f"{path}/config.toml")
    ticker = config.run.tickers[0]
    name = Dataset(config.run.data or run.path).history(ticker).name
    days = [line["date"] for line in run.decisions() if line["ticker"] == ticker]
    briefing = neutral_briefings(ticker, name)[0]
    today = briefing.recalled[-1]
    wins = {"with its sentiment label": 0, "headline alone": 0}
    with ModelSession(config.models()) as models:
        agent = agent_services(config, models)

        def lean(real: list[Message], headline: str, labelled: bool) -> float:
            label = sentiments(agent.client, agent.templates, [headline], "sentiment")[0].value.label
            memory = replace(today.memory, id=999, text=headline, sentiment=label if labelled else None)
            last = agent.prompter.prompt(replace(briefing, recalled=(replace(today, memory=memory),)))[-1]
            # The day's news is the first paragraph of the last turn. Its lessons follow, and stay.
            news, rest = last.content.partition("\n\n")[0], real[-1].content.partition("\n\n")[2]
            prompt = (*real[:-1], Message("user", f"{news}\n\n{rest}"))
            (answer,) = agent.client.choose("pair", [prompt], ("buy", "sell"), ACTION_KEY, need_scores=True)
            return answer.value.scores[0] - answer.value.scores[1]

        for n, pair in enumerate(PAIRS):
            day = days[n * len(days) // len(PAIRS)]
            asked = next(e for e in run.decision(ticker, day)["exchanges"] if e["purpose"] == "action")
            real = [Message(**message) for message in asked["request"]["prompt"]]
            good, bad = (headline.format(name) for headline in pair)
            gaps = [lean(real, good, labelled) - lean(real, bad, labelled) for labelled in (True, False)]
            for form, gap in zip(wins, gaps, strict=True):
                wins[form] += gap > 0
            print(f"{day}  {gaps[0]:+.2f}  {gaps[1]:+.2f}  {good}", flush=True)
    for form, count in wins.items():
        print(f"{form}: {count} of {len(PAIRS)} pairs lean the right way")


if __name__ == "__main__":
    main(sys.argv[1])
