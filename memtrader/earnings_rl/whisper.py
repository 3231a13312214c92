"""Turns a recording into timed speech, with Whisper."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from memtrader.earnings_rl.transcripts import Segment
from memtrader.errors import ConfigError, DataError, ModelError
from memtrader.llm.extras import require
from memtrader.llm.hub import model_file
from memtrader.llm.session import OnProgress
from memtrader.tables.cells import Place
from memtrader.tables.files import LARGEST_FILE, check_size

RATE = 16_000
FRAMES_A_SECOND = 100
SILENCE = 1e-3


def transcribe(path: Path, name: str, language: str, progress: OnProgress) -> list[Segment]:
    require("local", "rl", what="Transcribing")
    sound = read_audio(path)
    model_file(name, "config.json")
    import transformers

    from memtrader.llm.backends.devices import pick_device
    from memtrader.llm.backends.encoder_model import loading, quietly

    with loading(name):
        if (config := transformers.AutoConfig.from_pretrained(name)).model_type != "whisper":
            raise ValueError(f"it is a {config.model_type} model, and no Whisper")
        processor: Any = transformers.WhisperProcessor.from_pretrained(name)
        model: Any = transformers.WhisperForConditionalGeneration.from_pretrained(name, dtype="float32")
        model.to(pick_device("auto"))
    window, length = processor.feature_extractor.n_samples, len(sound) / RATE
    padded = np.pad(sound, (0, max(0, window - len(sound))))
    inputs = processor(
        padded, sampling_rate=RATE, return_tensors="pt", truncation=False, padding="longest", return_attention_mask=True
    )
    is_multilingual = getattr(model.generation_config, "is_multilingual", False)
    try:
        with quietly():
            generated = model.generate(
                **inputs.to(model.device),
                **({"language": language, "task": "transcribe"} if is_multilingual else {}),
                return_timestamps=True,
                return_segments=True,
                # These are Whisper's own thresholds for skipping silence. Without sampling, the result is repeatable.
                temperature=0.0,
                no_speech_threshold=0.6,
                logprob_threshold=-1.0,
                monitor_progress=lambda at: progress("seconds heard", int(at[0, 0]) // FRAMES_A_SECOND, int(length)),
            )
    except ValueError as error:
        if "language" in str(error):
            raise ConfigError(f"{name} knows no language {language!r}. Give a code such as en or de.") from error
        raise ModelError(f"{name} could not transcribe {path}: {error}") from error
    decode = partial(processor.decode, skip_special_tokens=True, clean_up_tokenization_spaces=False)
    texts = (" ".join(decode(segment["tokens"]).split()) for segment in generated["segments"][0])
    segments = [
        Segment(Place(path, n, "segment"), text, float(segment["start"]), min(float(segment["end"]), length))
        for n, (segment, text) in enumerate(zip(generated["segments"][0], texts, strict=True), start=1)
        if text and float(segment["start"]) < length
    ]
    if not segments:
        raise DataError(f"Whisper heard no speech in {path}.")
    return segments


def read_audio(path: Path) -> NDArray[np.float32]:
    """Decode any sound or video file that FFmpeg reads into mono samples at Whisper's rate."""
    import av

    check_size(path, LARGEST_FILE)
    resampler, parts = av.AudioResampler("flt", "mono", RATE), list[Any]()
    try:
        # A playlist could name other files and addresses. With no protocol allowed, only this file is read.
        with path.open("rb") as file, av.open(file, "r", container_options={"protocol_whitelist": "none"}) as sound:
            if not sound.streams.audio:
                raise DataError(f"{path} has no sound track.")
            for frame in sound.decode(audio=0):
                parts += (part.to_ndarray()[0] for part in resampler.resample(frame))
            parts += (part.to_ndarray()[0] for part in resampler.resample(None))
    except (av.FFmpegError, ValueError) as error:
        cause = getattr(error, "strerror", error)
        raise DataError(f"{path} is no recording that can be read ({cause}). Try WAV, MP3 or M4A.") from error
    if not any(np.abs(part).max(initial=0) > SILENCE for part in parts):
        raise DataError(f"{path} is silent.")
    return np.concatenate(parts, dtype=np.float32)
