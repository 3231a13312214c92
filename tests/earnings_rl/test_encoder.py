from pathlib import Path

import numpy as np
import pytest
import torch
import transformers

from memtrader.earnings_rl.encoder import SentenceEncoder
from tests.live_calls import call_of
from tests.texts import tiny_encoder

SIZES = {"vocab_size": 64, "hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
T5_SIZES = {"vocab_size": 64, "d_model": 16, "d_kv": 8, "d_ff": 32, "num_layers": 1, "num_heads": 2, "local_radius": 3}
MODELS = {
    "finbert": lambda: transformers.BertForSequenceClassification(transformers.BertConfig(num_labels=3, **SIZES)),
    "longformer": lambda: transformers.LongformerForMaskedLM(
        transformers.LongformerConfig(attention_window=4, pad_token_id=0, **SIZES)
    ),
    "long-t5-local": lambda: transformers.LongT5ForConditionalGeneration(transformers.LongT5Config(**T5_SIZES)),
    "long-t5-global": lambda: transformers.LongT5ForConditionalGeneration(
        transformers.LongT5Config(encoder_attention_type="transient-global", global_block_size=2, **T5_SIZES)
    ),
}
PRICES = dict.fromkeys(range(30), 100)


def quiet(*_):
    pass


@pytest.mark.parametrize("architecture", MODELS)
def test_a_sentence_is_the_mean_of_its_tokens_in_each_of_the_papers_architectures(architecture):
    tokenizer = transformers.AutoTokenizer.from_pretrained(tiny_encoder("words"))
    (model := MODELS[architecture]().eval()).save_pretrained("model")
    tokenizer.save_pretrained("model")
    call = call_of(["sales rose.", "orders fell " * 40], PRICES)
    (vectors,) = SentenceEncoder("model").embed([call], quiet)
    body = model.encoder if "t5" in architecture else model.base_model
    with torch.no_grad():
        mean = body(torch.tensor([tokenizer("sales rose.")["input_ids"]])).last_hidden_state[0].mean(0)
    assert vectors.shape == (2, 16)
    assert vectors[0] == pytest.approx((mean / mean.norm()).numpy(), abs=1e-5)


def test_an_embedding_is_computed_once_and_owes_nothing_to_later_sentences(monkeypatch):
    name = tiny_encoder("model")
    one, other = (call_of(["sales rose.", ending], PRICES, Path()) for ending in ("profit fell.", "the plant " * 9))
    (first,) = SentenceEncoder(name).embed([one], quiet)
    monkeypatch.setenv("MEMTRADER_CACHE_DIR", "empty")
    (second,) = SentenceEncoder(name).embed([other], quiet)
    assert [np.array_equal(first[n], second[n]) for n in range(2)] == [True, False]
    monkeypatch.delattr(SentenceEncoder, "_model")
    assert np.array_equal(SentenceEncoder(name).embed([other], quiet)[0], second)
