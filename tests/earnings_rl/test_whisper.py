from datetime import datetime
from pathlib import Path

import pytest

from tests.live_calls import START, write_bars
from tests.speech import write_sound
from tests.texts import json_lines


@pytest.mark.slow
def test_whisper_transcribes_synthesized_speech_into_a_transcript_that_can_be_prepared(cli, speech):
    done = cli("calls", "transcribe", speech[0], "--model", "openai/whisper-tiny", "--out", "call.tsv")
    assert done.status == 0, done.err
    bars = write_bars("bars.csv", dict.fromkeys(range(99), 100))
    rows = json_lines(cli("calls", "prepare", "call.tsv", "--bars", bars, "--starts-at", START, "--json").out)
    for word, end in speech[1].items():
        (row,) = (row for row in rows if word in row["text"].lower())
        assert end - 0.5 < (datetime.fromisoformat(row["visible_at"]) - START).total_seconds() < end + 3
        assert not row["estimated"]


def test_what_is_no_speech_is_refused_before_a_model_loads(cli):
    Path("notes.mp3").write_text("These are notes, and no recording.")
    write_sound("other.wav", b"\0\x40\0\xc0" * 9000)
    Path("list.ffconcat").write_text("ffconcat version 1.0\nfile other.wav\n")
    cases = {"notes.mp3": "no recording", "list.ffconcat": "no recording", "gone.wav": "cannot be read"}
    for name, message in (cases | {write_sound("silent.wav", bytes(9000)): "is silent"}).items():
        done = cli("calls", "transcribe", name, "--model", ".")
        assert (done.status, message in done.err) == (2, True), done.err
