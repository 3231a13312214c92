"""Made-up answered texts, and an encoder small enough to learn them in seconds."""

import json
import random
from pathlib import Path

VERBS = {"positive": ["rose", "jumped"], "negative": ["fell", "slumped"], "neutral": ["steadied", "paused"]}
THINGS = ["sales", "profit", "orders", "margins", "output"]
FIRMS = ["velquor", "orbazen foods", "quillon tool works"]
PLACES = ["oslo", "lima", "new delhi"]
FILLER = ["the", "in", "at", "by", "percent", "plant", "opened", "of", "a", "."]


def labelled(count, seed=0):
    rng = random.Random(seed)
    labels = [list(VERBS)[n % 3] for n in range(count)]
    return [
        {"text": f"{rng.choice(THINGS)} {rng.choice(VERBS[label])} at plant {seed * 1000 + n}", "label": label}
        for n, label in enumerate(labels)
    ]


def conll(count, seed=0):
    rng, sentences = random.Random(seed), []
    for n in range(count):
        parts = [
            (rng.choice(FIRMS), "I-ORG"),
            (f"opened plant {seed * 1000 + n} in", "O"),
            (rng.choice(PLACES), "I-LOC"),
        ]
        sentences.append("".join(f"{word} NN - {tag}\n" for words, tag in parts for word in words.split()))
    return "-DOCSTART- -X- O O\n\n" + "\n".join(sentences)


def write_lines(name, rows):
    Path(name).write_text("".join(json.dumps(row) + "\n" for row in rows))
    return name


def json_lines(text):
    return [json.loads(line) for line in text.splitlines()]


def tiny_encoder(folder):
    """BERT with random weights, which reads 32 tokens at a time."""
    import torch
    from transformers import BertConfig, BertModel, BertTokenizer

    words = " ".join([*THINGS, *FIRMS, *PLACES, *FILLER, *(verb for own in VERBS.values() for verb in own)]).split()
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *words, *"0123456789", *(f"##{n}" for n in range(10))]
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 1, "num_attention_heads": 2}
    BertModel(BertConfig(vocab_size=len(tokens), max_position_embeddings=32, **sizes)).save_pretrained(folder)
    BertTokenizer(vocab={token: n for n, token in enumerate(tokens)}, model_max_length=32).save_pretrained(folder)
    return folder
