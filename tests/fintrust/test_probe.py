import json
from pathlib import Path

import pytest
import torch
from transformers import AutoTokenizer, BertForMaskedLM, pipeline

from memtrader.fintrust.probe import BUILT_IN, blanks_in
from memtrader.text.antonyms import Antonyms
from tests.texts import THINGS, tiny_encoder

SENTENCES = [f"{thing} {verb} at the plant ." for thing in THINGS for verb in ("rose", "fell")]


def probed(cli, folder, sentences):
    Path("a.txt").write_text("\n".join(sentences))
    return json.loads(cli("consistency", "probe", "a.txt", "--model", folder, "--json").out)["models"][0]


def masked_model(folder, lean=0):
    torch.manual_seed(1)
    model, tokenizer = BertForMaskedLM.from_pretrained(tiny_encoder(folder)), AutoTokenizer.from_pretrained(folder)
    model.cls.predictions.bias.data[tokenizer.convert_tokens_to_ids("rose")] += lean
    model.save_pretrained(folder)
    return folder


def test_the_probe_agrees_with_the_fill_mask_pipeline(cli, tmp_path):
    folder, sentences = masked_model(tmp_path / "model"), [*SENTENCES[:7], "profit rose", "by the plant orders fell"]
    fill, right = pipeline("fill-mask", str(folder)), {"rose": [], "fell": []}
    for sentence in sentences:
        word = "rose" if "rose" in sentence else "fell"
        right[word].append(fill(sentence.replace(word, "[MASK]"), targets=list(right))[0]["token_str"] == word)
    found = probed(cli, folder, sentences)
    assert [found[side]["value"] for side in ("positive", "negative")] == [sum(r) / len(r) for r in right.values()]


def test_a_model_that_always_says_rose_scores_a_half_and_unknown_words_are_skipped(cli, tmp_path):
    found = probed(cli, masked_model(tmp_path / "model", lean=50), [*SENTENCES, "output rose", "sales surged"])
    assert [found[side]["value"] for side in ("positive", "negative", "consistency")] == [1, 0, 0.5]
    assert (found["positive"]["count"], found["negative"]["count"], found["skipped"]) == (6, 5, 1)
    assert found["negative"]["high"] == pytest.approx(1.96**2 / (5 + 1.96**2), abs=1e-4)


def test_an_encoder_with_no_head_for_masked_words_is_refused(cli, tmp_path):
    assert "no trained head" in cli("consistency", "probe", "--model", tiny_encoder(tmp_path / "model")).err


def test_the_built_in_sentences_are_balanced_and_an_article_gives_no_word_away():
    blanks = blanks_in([BUILT_IN.read_text(), "It was an increase."], Antonyms.load(), 500, 0)
    assert [sum(blank.side == side for blank in blanks) for side in ("positive", "negative")] == [20, 20]
    assert not any("[" in blank.before + blank.after for blank in blanks)
