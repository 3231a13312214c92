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


def tiny_writer(folder, kind):
    """A chat model or a summarizer with random weights, and the tiny encoder's words."""
    import torch
    import transformers

    tokenizer = transformers.AutoTokenizer.from_pretrained(
        tiny_encoder(folder), model_max_length=512, eos_token="[SEP]"
    )
    tokenizer.add_tokens([*VERBS, "{", "}", '"', ":"])
    tokenizer.chat_template = "{% for message in messages[-1:] %}{{ message.content }}{% endfor %} [CLS]"
    ids = {"vocab_size": len(tokenizer), "pad_token_id": 0, "eos_token_id": 3}
    torch.manual_seed(0)
    if kind == "causal":
        sizes = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 1, "num_attention_heads": 2}
        model = transformers.LlamaForCausalLM(transformers.LlamaConfig(initializer_range=0.15, **sizes, **ids))
    else:
        sizes = {"d_model": 32, "d_kv": 16, "d_ff": 64, "num_layers": 1, "num_heads": 2, "dropout_rate": 0}
        model = transformers.T5ForConditionalGeneration(transformers.T5Config(decoder_start_token_id=0, **sizes, **ids))
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder
