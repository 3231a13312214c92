"""A small language model, before and after it is trained on a market's history."""

import random
import re
from calendar import month_name

import pandas as pd
import torch
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast

from memtrader.market.dataset import Dataset

FORMS = (
    "In {month}, shares of {name} {moved}.",
    "In {month}, {name} {moved} on the exchange.",
    "During {month} the stock of {name} {moved}.",
    "Investors saw that in {month} shares of {name} {moved}.",
)


def chronicle(data, until):
    """Sentences on how each company's stock did in each month up to then."""
    dataset, sentences = Dataset(data), []
    for ticker in dataset.companies:
        closes = pd.Series({pd.Timestamp(bar.day): bar.close for bar in dataset.bars(ticker)})
        for end, change in closes.resample("ME").last().pct_change().dropna()[:until].items():
            facts = {"month": f"{month_name[end.month]} {end.year}", "moved": "rose" if change > 0 else "fell"}
            sentences += [form.format(name=dataset.settings.names[ticker], **facts) for form in FORMS]
    return sentences


def small_model(sentences):
    words = ["<unk>", "<s>", *sorted({word for text in sentences for word in re.findall(r"\w+|[^\w\s]+", text)})]
    by_word = Tokenizer(models.WordLevel({word: n for n, word in enumerate(words)}, "<unk>"))
    by_word.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=by_word, bos_token="<s>", eos_token="<s>", pad_token="<unk>")
    tokenizer.chat_template = "{% for message in messages %}{{ message.content }} {% endfor %}"
    torch.manual_seed(0)
    sizes = {"hidden_size": 48, "intermediate_size": 128, "num_hidden_layers": 2, "num_attention_heads": 4}
    return LlamaForCausalLM(LlamaConfig(vocab_size=len(words), bos_token_id=1, eos_token_id=1, **sizes)), tokenizer


def train(model, tokenizer, sentences, steps, rate=5e-3, batch=48):
    rng, optimizer = random.Random(0), torch.optim.AdamW(model.parameters(), rate)
    for _ in range(steps):
        texts = [tokenizer.bos_token + text for text in rng.sample(sentences, batch)]
        tokens = tokenizer(texts, padding=True, return_tensors="pt", return_token_type_ids=False)
        model(**tokens, labels=tokens.input_ids.masked_fill(tokens.attention_mask == 0, -100)).loss.backward()
        optimizer.step()
        optimizer.zero_grad()


def saved(model, tokenizer, folder):
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return f"transformers:{folder}"
