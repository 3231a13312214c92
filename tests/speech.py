"""Speech that espeak-ng makes."""

import os
import shutil
import subprocess
import wave

import pytest

LINES = {
    "morning": (0, "Good morning and welcome to our company."),
    "questions": (33, "Now we will take your questions."),
}


def write_sound(name, samples, rate=22_050):
    with wave.open(name, "wb") as file:
        file.setparams((1, 2, rate, 0, "NONE", ""))
        file.writeframes(samples)
    return name


@pytest.fixture
def speech():
    """Longer than Whisper's window of 30 s. With the time at which each line ends."""
    if not shutil.which("espeak-ng"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("espeak-ng is not on the PATH")
    samples, ends = b"", {}
    for word, (start, line) in LINES.items():
        subprocess.run(["espeak-ng", "-v", "en-us", "-s", "140", "-z", "-w", "line.wav", line], check=True)
        with wave.open("line.wav") as file:
            rate = file.getframerate()
            samples = samples.ljust(2 * rate * start, b"\0") + file.readframes(file.getnframes())
        ends[word] = len(samples) / 2 / rate
    return write_sound("call.wav", samples + bytes(2 * rate), rate), ends
