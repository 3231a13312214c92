import json
import shutil
from datetime import datetime, timedelta
from pathlib import Path

import pandas as pd
import pytest

from memtrader.earnings_rl.prepared import load_calls
from tests.live_calls import START, call_of, write_bars
from tests.texts import json_lines

SAID = [(0, 6, "Sales rose. Costs fell by"), (6, 9.5, "a tenth, or $1.2 million."), (9.5, 14, "Thank you.")]
SENTENCES = ["Sales rose.", "Costs fell by a tenth, or $1.2 million.", "Thank you."]


def cues(mark):
    return [
        f"00:00:{start:06.3f} --> 00:00:{end:06.3f}".replace(".", mark) + f"\n{text}\n" for start, end, text in SAID
    ]


FORMS = {
    "paper.tsv": "Time (seconds)\tText\n" + "".join(f"{start}\t{text}\n" for start, _, text in SAID) + "14\t\n",
    "whisper.tsv": "start\tend\ttext\n" + "".join(f"{s * 1000:.0f}\t{e * 1000:.0f}\t{text}\n" for s, e, text in SAID),
    "whisper.json": json.dumps(
        {"text": "All of it.", "segments": [{"start": s, "end": e, "text": f" {t}", "tokens": [1]} for s, e, t in SAID]}
    ),
    "pipeline.json": json.dumps({"text": "All.", "chunks": [{"timestamp": [s, e], "text": t} for s, e, t in SAID]}),
    "call.srt": "\n".join(f"{n}\n{cue}" for n, cue in enumerate(cues(","), start=1)).replace("\n", "\r\n"),
    "call.vtt": "\ufeffWEBVTT\n\nNOTE not speech\n\n" + "\n".join(cues(".")).replace("Sales", "<i>Sales</i>"),
    "stamped.txt": "[00:00] Host: Sales rose. Costs fell by\n[00:06] a tenth, or $1.2 million.\n"
    "Guest (0:09.5): Thank you.\n[00:14]\n",
    "durations.csv": "start_s,duration,text\n" + "".join(f'{s},{e - s},"{text}"\n' for s, e, text in SAID),
    "console.txt": "".join(f"[00:{s:06.3f} --> 00:{e:06.3f}]  {text}\n" for s, e, text in SAID),
    "bare.txt": "".join(f"00:00:{start:04.1f} Host: {text}\n" for start, _, text in SAID) + "0:14",
    "above.txt": "".join(f"The Host  0:{start:04.1f}\n{text}\n\n" for start, _, text in SAID) + "0:14",
    "after.txt": "".join(f"Host: (00:00:{start:04.1f})\n{text}\n\n" for start, _, text in SAID) + "0:14",
    "named.vtt": "WEBVTT\n\n" + "\n".join(cue.replace("\n", "\nThe Host: ", 1) for cue in cues(".")),
    "rolling.vtt": "WEBVTT\n\n"
    + "\n".join(
        cue.replace("\n", f"\n{above}\n", 1).replace(" rose.", "<00:00:01.000><c> rose.</c>", above == " ")
        for above, cue in zip([" ", SAID[0][2], SAID[1][2]], cues("."), strict=True)
    ),
    "fields.txt": "---INTERVENTION---\nSPEAKER: Host\nROLE: CFO\n"
    + "".join(f"TIME: 0:00:{start:04.1f}\nTEXT:\n{text}\n\n" for start, _, text in SAID)
    + "TIME: 0:00:14\n",
}


def seconds(time):
    return time and (datetime.fromisoformat(time) - START).total_seconds()


@pytest.fixture
def prepare(cli):
    write_bars("bars.csv", {-2: 99, 6: 100, 8: (101, 102, 7), 20: 103, 500: 104, 900: 105})

    def run(name="call.srt", text=None, *options, bars="bars.csv", starts_at="2025-01-30T17:00-05:00"):
        Path(name).write_text(FORMS[name] if text is None else text, encoding="utf-8", newline="")
        return cli("calls", "prepare", name, "--bars", bars, "--starts-at", starts_at, "--json", *options)

    return run


def timeline(done):
    return [(row["text"], seconds(row["visible_at"]), seconds(row["fills_at"])) for row in json_lines(done.out)]


EXPECTED = list(zip(SENTENCES, [6, 9.5, 14], [8, 20, 20], strict=True))


@pytest.mark.parametrize("name", FORMS)
def test_a_sentence_is_visible_once_it_has_ended_and_fills_on_a_later_bar_that_traded(prepare, name):
    done = prepare(name)
    assert timeline(done) == EXPECTED
    assert "Warning" not in done.err


def test_empty_seconds_repeat_the_last_close_and_are_marked(prepare):
    prepare("call.srt", None, "--out", "prepared")
    (call,) = load_calls([Path("prepared")])
    assert (call.call, call.ticker, call.bars.first_second) == ("call", "VELQ", START - timedelta(seconds=2))
    assert call.bars.close[:13] == [99] * 8 + [100, 100, 102, 102, 102]
    assert [n - 2 for n, traded in enumerate(call.bars.traded) if traded] == [-2, 6, 8, 20, 500]
    assert call.bars.volume[10:12] == [7, 0]


def databento(frame):
    billionths = {name: (frame[name] * 10**9).astype("int64") for name in ("open", "close")}
    return frame.assign(ts_event=frame.ts_event.dt.as_unit("ns").astype("int64"), **billionths)


def with_blank_volumes(frame):
    return frame.resample("s").ffill().assign(volume=frame.volume)


def with_filled_seconds(frame):
    every = frame.set_index("ts_event").resample("s").ffill().reset_index()
    filled = ~every.ts_event.isin(frame.ts_event)
    return every.assign(ts_event=every.ts_event.dt.tz_localize(None), is_extrapolated=filled)


@pytest.mark.parametrize(
    ("write", "options"),
    [
        (lambda frame: databento(frame).to_csv("other", index=False), []),
        (lambda frame: with_blank_volumes(frame.set_index("ts_event")).to_csv("other"), []),
        (lambda frame: frame.set_index("ts_event").to_parquet("other"), []),
        (lambda frame: with_filled_seconds(frame).to_csv("other", sep="\t", index=False), []),
        (
            lambda frame: pd.concat([frame, frame.assign(symbol="ORBZ", close=5)])[::-1].to_csv("other"),
            ["--ticker=velq"],
        ),
        (
            lambda frame: Path("other").write_text(
                "\n".join(
                    json.dumps({"hd": {"ts_event": str(row.pop("ts_event"))}, **row})
                    for row in databento(frame).to_dict("records")
                )
            ),
            [],
        ),
        (
            lambda frame: (
                frame.assign(Date="01/30/2025", Time=(frame.ts_event - timedelta(hours=5)).dt.time)
                .drop(columns="ts_event")
                .to_csv("other", index=False)
            ),
            ["--timezone", "America/New_York"],
        ),
    ],
)
def test_bars_as_vendors_save_them_give_the_same_call(prepare, write, options):
    write(pd.read_csv("bars.csv", parse_dates=["ts_event"]))
    prepare("call.srt", None, "--out", "plain")
    assert prepare("call.srt", None, "--out", "vendor", *options, bars="other").status == 0
    assert load_calls([Path("vendor")]) == load_calls([Path("plain")])


TURNS = json.dumps({"speaker_turns": [{"speaker": "Host", "text": "word " * 59 + "end. " + "Word " * 39 + "end."}]})


@pytest.mark.parametrize(
    ("options", "visible"),
    [([], [30 + 240, 50 + 240]), (["--margin", "10"], [40, 60]), (["--minutes", "5"], [180 + 240, 300 + 240])],
)
def test_missing_times_are_estimated_delayed_and_labelled(prepare, options, visible):
    done = prepare("turns.json", TURNS, *options)
    assert [(seconds(row["visible_at"]), row["estimated"]) for row in json_lines(done.out)] == [
        (time, True) for time in visible
    ]
    assert f"safety margin of {10 if '--margin' in options else 240} s" in done.err


def test_in_a_long_turn_a_sentence_is_estimated_but_never_later_than_the_turns_end(prepare):
    done = prepare("long.csv", "start,end,text\n0,400,One two. Three four. Five six. Seven eight.\n")
    found = [(seconds(row["visible_at"]), row["estimated"]) for row in json_lines(done.out)]
    assert found == [(100 + 240, True), (400, False), (400, False), (400, False)]


def test_the_last_line_of_a_transcript_without_ends_is_estimated(prepare):
    rows = json_lines(prepare("a.tsv", "Time\tText\n0\tHello.\n5\tWe thank you all.\n").out)
    assert [(seconds(row["visible_at"]), row["estimated"]) for row in rows] == [(5, False), (5 + 2 + 2, True)]


def test_a_sentence_after_the_last_trade_has_no_fill(prepare):
    done = prepare(bars=write_bars("short.csv", {0: 100, 7: 101}))
    assert [fill for _, _, fill in timeline(done)] == [7, None, None]
    assert "2 of 3 sentence(s) have no later trade" in done.err


@pytest.mark.parametrize("starts_at", ["2025-01-30T17:00Z", "2025-01-30T22:15Z", "2025-01-30T21:58Z"])
def test_bars_and_a_transcript_that_do_not_overlap_are_refused(prepare, starts_at):
    done = prepare("call.srt", None, "--out", "prepared", starts_at=starts_at)
    assert (done.status, done.out, Path("prepared").exists()) == (2, "", False)
    assert "do not overlap in time" in done.err
    assert "2025-01-30 21:59:58 UTC to 2025-01-30 22:15:00 UTC" in done.err


@pytest.mark.parametrize(
    ("transcript", "bars", "starts_at", "message"),
    [
        ("start,text\n9,Hello.\n3,Bye.\n", None, None, "t.csv, line 3: this starts at 3 s"),
        ("start,text\nsoon,Hello.\n", None, None, "line 2: 'soon' is not a time"),
        ("start,text\n17:00:01,Hello.\n", None, None, "not from midnight"),
        ("start,end,text\n9,3,Hello.\n", None, None, "before it starts"),
        ("start,text\n" + "".join(f"17:{n:02},{'word ' * 120}\n" for n in range(9)), None, None, "nobody can say"),
        ("start,text\n0,\n", None, None, "no speech"),
        ("start,words\n0,Hello\n", None, None, "no column text"),
        (None, "time,close\n2025-01-30 22:00:07,5\n", None, "line 2: 2025-01-30 22:00:07 has no time zone"),
        (None, "date,close\n2025-01-30,5\n", None, "not a date with a time of day"),
        (None, "ts_event,close\n2025-01-30 22:00:07,0\n", None, "above zero"),
        (None, "ts_event,close,volume\n2025-01-30 22:00:07,5,0\n", None, "no bar in which anything traded"),
        (None, "ts_event,close,symbol\n1738274407,5,A\n1738274407,5,B\n", None, "A, B, so choose one with --ticker"),
        (None, None, "2025-01-30 17:00", "has no time zone"),
        (None, None, "2025-01-30", "not a date with a time of day"),
    ],
)
def test_bad_input_names_its_cause(prepare, transcript, bars, starts_at, message):
    if bars:
        Path("bars.csv").write_text(bars)
    done = prepare("t.csv", transcript or "start,end,text\n0,5,Hello.\n", starts_at=starts_at or START.isoformat())
    assert (done.status, message in done.err) == (2, True), done.err


def test_nothing_is_overwritten_unasked(prepare):
    assert [prepare("call.srt", None, "--out", "kept").status for _ in range(2)] == [0, 0]
    before, later = Path("kept/call.json").read_text(), "2025-01-30T22:00:01Z"
    assert "--replace" in prepare("call.srt", None, "--out", "kept", starts_at=later).err
    assert Path("kept/call.json").read_text() == before
    assert prepare("call.srt", None, "--out", "kept", "--replace", starts_at=later).status == 0
    assert load_calls([Path("kept")])[0].starts_at.second == 1
    assert prepare("whisper.json", None, "--out", ".", "--replace").status == 2
    assert Path("whisper.json").read_text() == FORMS["whisper.json"]


def test_folders_are_prepared_by_a_table_of_starts(prepare, cli):
    for folder in ("said", "traded"):
        Path(folder).mkdir()
    for name in ("one", "two", "unlisted"):
        Path("said", f"{name}.srt").write_text(FORMS["call.srt"])
        shutil.copy("bars.csv", Path("traded", f"{name}.csv"))
    Path("starts.csv").write_text("call,starts_at\none,2025-01-30 22:00:03Z\ntwo,2025-01-30 22:00Z\n")
    done = cli("calls", "prepare", "said", "--bars", "traded", "--starts-at", "starts.csv", "--out", "prepared")
    assert [load_calls([Path("prepared", f"{name}.json")])[0].fills[0] - 2 for name in ("one", "two")] == [20, 8]
    assert "two and one are the same call of VELQ" in cli("calls", "train", "prepared", "--out", "policy").err
    assert "The first is unlisted.srt" in done.err


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"format": 1', '"format": 2', "a later memtrader"),
        ("22:00:08Z", "22:00:06Z", "not on a later bar"),
        ("22:00:08Z", "22:00:07Z", "nothing traded"),
        ("}", "", "is damaged"),
    ],
)
def test_a_damaged_or_newer_call_is_refused(prepare, cli, old, new, message):
    prepare("call.srt", None, "--out", "prepared")
    Path("prepared/call.json").write_text(Path("prepared/call.json").read_text().replace(old, new))
    done = cli("calls", "train", "prepared", "--out", "policy")
    assert (done.status, message in done.err) == (2, True)


def test_a_prepared_call_reaches_the_daily_agent_the_day_after_it(prepare, cli, market, backtest):
    shutil.copytree(market, "data")
    bars = write_bars("earlier.csv", {0: 100, 20: 101}, datetime.fromisoformat("2024-01-03T22:00Z"))
    prepare("call.srt", None, "--out", "prepared", bars=bars, starts_at="2024-01-03T22:00Z")
    assert cli("data", "import", "prepared/call.json", "--out", "data").status == 0
    run = backtest("VELQ", "data", end="2024-01-04")
    layers = {
        day: [each["layer"] for each in run.decision("VELQ", day)["recalled"] if SENTENCES[1] in each["text"]]
        for day in ("2024-01-03", "2024-01-04")
    }
    assert layers == {"2024-01-03": [], "2024-01-04": ["middle"]}


@pytest.mark.parametrize(
    "trailer",
    ["Copyright \u00a9 2025 by Vendor Inc. No warranty.", "DISCLAIMER: Errors occur.", "Duration: 58 minutes"],
)
def test_a_vendors_trailer_is_no_speech(trailer):
    said = ["Our copyright 2025 notice is online.", "Sales rose by a tenth in every region that we serve.", "Goodbye."]
    call = call_of([*said[:2], f"{said[2]} {trailer}", "More small print."], dict.fromkeys(range(40), 7))
    assert [sentence.text for sentence in call.sentences] == said
