"""Fine-tunes an encoder on each text set, and writes the suite behind docs/results/text.md.

    python benchmarks/text_models.py DATA OUT
    memtrader text evaluate OUT/suite.toml --out OUT

DATA has a folder for each set, with train.jsonl and test.jsonl, or train.conll and test.conll for ner.
"""

import sys
from pathlib import Path

import tomlkit
from processes import run_all

SMALL = "sentence-transformers/all-MiniLM-L6-v2 --learning-rate 1e-4"
LARGE = "FacebookAI/roberta-base --learning-rate 3e-5"
HEADLINES = ("price-up", "price-constant", "price-down", "asset-comparison", "past-information", "future-information")
# Each set's folder, its task, and how its encoder is trained.
SETS = {
    "argument": ("argument", "argument", f"--model {LARGE} --epochs 3"),
    "phrasebank": ("phrasebank", "sentiment", f"--model {LARGE} --epochs 3"),
    "fiqa": ("fiqa", "aspect-sentiment", f"--model {SMALL} --epochs 4"),
    "esg": ("esg", "esg", f"--model {SMALL} --epochs 4"),
    "forward-looking": ("forward-looking", "forward-looking", f"--model {SMALL} --epochs 2"),
    "qa": ("qa", "answer-validity", f"--model {SMALL} --epochs 3 --max-tokens 192 --balance 1"),
    **{t: ("headlines", t, f"--model {SMALL} --epochs 2 --sample 4000") for t in (*HEADLINES, "price-sentiment")},
    "fomc": ("fomc", "fomc", f"--model {SMALL} --epochs 4"),
    "ner": ("ner", "entities", f"--model {SMALL} --epochs 6"),
}
LANGUAGE_MODEL = {
    "model": "transformers:HuggingFaceTB/SmolLM2-360M-Instruct",
    "max_tokens": 150,
    "sample": 200,
    "settings": {"llm.dtype": "fastest"},
}


def main(data: Path, out: Path) -> None:
    sets, trainings = [], []
    for name, (folder, task, options) in SETS.items():
        train, test = (str(next((data / folder).glob(f"{part}.*"))) for part in ("train", "test"))
        sets.append({"name": name, "task": task, "file": test, "train": train})
        if not (model := out / "models" / name).exists():
            recipe = [*options.split(), "--batch-size=32"]
            trainings.append(["text", "finetune", train, "--task", task, "--out", model, *recipe])
    run_all(trainings)
    models = [
        {"name": "fine-tuned", "model": "models/{set}"},
        {"name": "zero-shot", **LANGUAGE_MODEL},
        {"name": "random", **LANGUAGE_MODEL, "examples": "random"},
        {"name": "similar", **LANGUAGE_MODEL, "examples": "similar"},
    ]
    (out / "suite.toml").write_text(tomlkit.dumps({"models": models, "sets": sets}), encoding="utf-8")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(), Path(sys.argv[2]))
