"""The commands that test logical consistency, following FinTrust."""

import re
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from memtrader.cli import options, text_options
from memtrader.cli.options import parse_settings
from memtrader.cli.output import counting_bar, print_findings, say
from memtrader.cli.text_options import spending_in_words
from memtrader.errors import ConfigError
from memtrader.terminal import printable

AntonymsFile = Annotated[Path | None, Option(metavar="FILE", help="Your own pairs, under upward and downward.")]
LeadersFile = Annotated[Path | None, Option(metavar="FILE", help="Your own sector leaders, under sector and company.")]


def transform(
    file: text_options.File,
    kind: Annotated[str, Option(metavar="NAME", help="negation, symmetry, addition or transitivity.")],
    sector: Annotated[
        str | None, Option(metavar="NAME", help="For transitivity: the sector of rows without one.")
    ] = None,
    antonyms: AntonymsFile = None,
    leaders: LeadersFile = None,
    text_column: text_options.TextColumn = None,
    label_column: text_options.LabelColumn = None,
    sheet: text_options.Sheet = None,
    out: text_options.OutFile = None,
    as_json: options.Json = False,
) -> None:
    """Transform each text of a file, and say how many really changed."""
    from memtrader.fintrust.rewriting import Rewriter, rewrite_items
    from memtrader.fintrust.transforms import BY_TRUE_LABEL, Transformation
    from memtrader.report.answer_files import check_target, json_line, write_rows
    from memtrader.text.items import FileLayout, read_items

    if kind not in list(Transformation):
        raise ConfigError(f"--kind is one of {', '.join(Transformation)}, and not {kind}.")
    own_flags: dict[Transformation, dict[str, object]] = {
        Transformation.NEGATION: {"--antonyms": antonyms},
        Transformation.ADDITION: {"--label-column": label_column},
        Transformation.TRANSITIVITY: {"--sector": sector, "--leaders": leaders},
    }
    if idle := [flag for other, flags in own_flags.items() for flag, value in flags.items() if value and other != kind]:
        raise ConfigError(f"{idle[0]} has no use in {kind}.")
    if kind == Transformation.ADDITION:
        say(BY_TRUE_LABEL)
    items = read_items(
        file, None, FileLayout(text_column, label_column, sheet), answered=kind == Transformation.ADDITION
    )
    rewritten = rewrite_items(items, Transformation(kind), Rewriter.load(antonyms, leaders), sector)
    if out:
        check_target(out)
        write_rows(rewritten.rows, out)
    if as_json or not out:
        for row in rewritten.rows:
            print(json_line(row) if as_json else printable(" ".join(str(row["text"]).split())))
    say(rewritten.change.in_words() + (f" Wrote {out}." if out else ""))
    print_findings([], rewritten.warnings)


def probe(
    file: Annotated[str | None, Argument(metavar="FILE", help="Any texts. Default: 40 sentences of our own.")] = None,
    model: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="An encoder or its folder. Repeatable. Default: BERT, DistilBERT."),
    ] = None,
    sample: Annotated[int, Option(metavar="N", min=1, help="The most sentences of each side.")] = 500,
    seed: text_options.Seed = 0,
    antonyms: AntonymsFile = None,
    text_column: text_options.TextColumn = None,
    as_json: options.Json = False,
) -> None:
    """Hide a direction word, and see whether an encoder prefers it to its opposite."""
    from memtrader.api.consistency import probe_encoders
    from memtrader.fintrust import probe as masked

    rows: dict[str, Any] = {"sample": sample, "seed": seed, "antonyms": antonyms, "text_column": text_column}
    with counting_bar("the start") as progress:
        probes = probe_encoders(file, models=model or masked.ENCODERS, progress=progress, **rows)
    print_findings({"models": [result.model_dump() for result in probes]} if as_json else masked.probe_view(probes), [])


def forecast(
    calls_file: Annotated[
        Path, Argument(metavar="CALLS_FILE", help="Calls with date, text, close and close_3 and so on.")
    ],
    forecasters: Annotated[
        str | None,
        Option(
            metavar="NAME,...",
            help="Any of xgboost, event, bilstm, transformer, tone and llm. The last two need --model.",
        ),
    ] = None,
    horizons: Annotated[str, Option(metavar="N,...", help="Trading days. Default: 3,7,15,30.")] = "3,7,15,30",
    model: text_options.ModelName = None,
    augment: Annotated[bool, Option("--augment", help="Also learn from each call's negation.")] = False,
    sentences: Annotated[
        int | None, Option(metavar="N", min=1, help="Read only each call's first N sentences.")
    ] = None,
    seed: Annotated[int, Option(metavar="N", min=0, max=2**31, help="Another seed trains other forecasters.")] = 0,
    antonyms: AntonymsFile = None,
    leaders: LeadersFile = None,
    calendar: Annotated[str, Option(metavar="NAME", help="The exchange whose days count. Default: XNYS.")] = "XNYS",
    date_order: options.DateOrder = None,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="The folder for the results. Default: runs/ and the file's name.")
    ] = None,
    config: options.ConfigFile = None,
    settings: options.Set = None,
    as_json: options.Json = False,
) -> None:
    """Train forecasters on earnings calls, and test them on later calls, as they are and transformed."""
    from memtrader.api.consistency import forecast_calls

    if not re.fullmatch(r"[1-9]\d{0,2}(, ?[1-9]\d{0,2})*", horizons):
        raise ConfigError(f"--horizons is a list of days, such as 3,30, and not {horizons!r}.")
    folder = out or Path("runs", calls_file.stem)
    with counting_bar("the embeddings and replies that the cache has") as progress:
        results = forecast_calls(
            calls_file,
            forecasters=forecasters.lower().replace(",", " ").split() if forecasters else None,
            horizons=list(map(int, horizons.split(","))),
            model=model,
            augment=augment,
            sentences=sentences,
            seed=seed,
            antonyms=antonyms,
            leaders=leaders,
            calendar=calendar,
            date_order=date_order,
            out=folder,
            config=config,
            settings=parse_settings(settings),
            progress=progress,
        )
    print_findings(results if as_json else results.view(), results["warnings"])


def run(
    run: options.RunPath,
    days: Annotated[int, Option(metavar="N", min=1, help="How many decisions to sample.")] = 20,
    seed: Annotated[int, Option(metavar="N", help="Another seed samples other days.")] = 0,
    sector: Annotated[
        list[str] | None, Option(metavar="[TICKER=]NAME", help="For transitivity, as in NFLX=Technology. Repeatable.")
    ] = None,
    antonyms: AntonymsFile = None,
    leaders: LeadersFile = None,
    strategy: options.StrategyAgain = None,
    settings: options.Set = None,
    as_json: options.Json = False,
) -> None:
    """Decide sampled days of a run again, with their news transformed. The run's report shows the result."""
    from memtrader.analysis.consistency.checking import check_agent
    from memtrader.analysis.consistency.result import agent_view
    from memtrader.analysis.reporting import write_report
    from memtrader.fintrust.rewriting import Rewriter

    sectors = {ticker.strip().upper(): name.strip() for ticker, _, name in (s.rpartition("=") for s in sector or ())}
    with counting_bar() as progress:
        result, usage = check_agent(
            run,
            Rewriter.load(antonyms, leaders),
            sectors,
            days,
            seed,
            progress,
            parse_settings(settings),
            None,
            strategy,
        )
    print_findings(result.to_dict() | {"usage": asdict(usage)} if as_json else agent_view(result), result.warnings)
    say(f"{spending_in_words(usage)} This is also in {write_report(run)[0]}.")
