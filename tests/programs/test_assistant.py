"""A chat assistant on stdio, through the official client."""

import asyncio
import os
import sys

import pytest
from mcp import Client, StdioServerParameters

from memtrader import audit_run, open_run, run_backtest
from tests.datasets import DAYS


def talk(arguments, conversation):
    async def connected():
        command = ["-m", "memtrader", "mcp", "run", *map(str, arguments)]
        async with Client(StdioServerParameters(command=sys.executable, args=command, env=dict(os.environ))) as client:

            async def use(tool, **given):
                answer = await client.call_tool(tool, given)
                return answer.content[0].text if answer.is_error else answer.structured_content

            return await conversation(use, {tool.name: tool for tool in (await client.list_tools()).tools})

    return asyncio.run(connected())


@pytest.mark.slow
def test_an_assistant_trades_a_masked_run_over_two_chats_and_only_then_sees_the_results(data):
    async def first(use, _):
        day = await use("get_day")
        await use("submit_decisions", decisions={"STOCK1": "buy"})
        await use("remember", ticker="STOCK1", text="I bought for the brakes.")
        return day["date"], day["tickers"], await use("get_results")

    async def second(use, _):
        recalled = await use("recall", ticker="STOCK1", query="Why did I buy?")
        for _ in range(2):
            day = await use("get_day")
            await use("submit_decisions", decisions={"STOCK1": "hold"})
        results = await use("get_results")
        return recalled["memories"][0]["text"], day["date"], results["metrics"], (await use("get_day"))["finished"]

    arguments = ("ACME", "--data", data, "--start", DAYS[5])
    today, tickers, too_early = talk(arguments, first)
    assert (today, tickers, too_early.startswith("The results would tell you the future")) == (
        "day 1",
        ["STOCK1"],
        True,
    )
    recalled, last, metrics, is_finished = talk(arguments, second)
    assert (recalled, last, is_finished) == ("I bought for the brakes.", "day 3", True)
    assert metrics["agent"] == metrics["buy_and_hold"]
    assert (open_run("run").strategy, audit_run("run").passed) == ("mcp", True)


@pytest.mark.slow
def test_any_finished_run_is_reviewed_with_tools_that_only_read(data):
    async def review(use, tools):
        listed = await use("list_decisions", limit=1)
        shown = await use("show_decision", ticker="ACME", date=listed["decisions"][0]["date"])
        is_read_only = {tool.annotations.read_only_hint for tool in tools.values()}
        return listed["total"], shown["date"], await use("show_decision", ticker="X", date="1"), is_read_only

    run_backtest("ACME", data=data, warmup=2, strategy="momentum", out="run")
    assert talk((), review) == (6, str(DAYS[2]), "run has no ticker X, only ACME.", {True})
