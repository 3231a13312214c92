import json

import numpy as np
import pytest

from memtrader import MemtraderError, ModelError, Reply
from memtrader.llm.backend import Generation, Scoring
from memtrader.llm.cache import FILE_NAME, Cache, content_key
from memtrader.llm.config import EmbeddingsConfig
from memtrader.llm.embeddings import Embedder, OnnxEncoder
from memtrader.llm.replies import json_object
from memtrader.prompts import Message


class Replies:
    def __init__(self, *texts, name="a"):
        self.texts, self.name, self.requests = list(texts), name, []

    def identity(self):
        return {"model": self.name}

    def generate(self, requests):
        for request in requests:
            self.requests.append(request)
            if not self.texts:
                raise ModelError("down")
            yield Reply(self.texts.pop(0))


def ask(text):
    return Generation((Message("user", text),))


def test_a_reply_is_reused_only_for_the_same_model_and_request(client_for):
    def write(backend, text):
        (answer,) = client_for(backend).write("test", [ask(text)])
        return answer.value, answer.exchanges[0].cached

    assert write(Replies("one"), "q") == ("one", False)
    assert write(Replies(), "q") == ("one", True)
    assert write(Replies("two"), "other") == ("two", False)
    assert write(Replies("three", name="b"), "q") == ("three", False)


def test_a_plain_texts_score_is_not_reused_if_its_start_is_unknown(client_for):
    backend = Replies()
    backend.score = lambda requests: [Reply(log_probabilities=(-1.0,))]
    client = client_for(backend)
    key = content_key(client.identity, "Scoring", {"continuations": ("text",)})
    client._cache.put(key, b'{"log_probabilities": [-99.0]}')
    (exchange,) = client.score("test", [Scoring((), ("text",))])
    assert exchange.reply.log_probabilities == (-1.0,)


def test_equal_requests_in_a_batch_go_out_once(client_for):
    answers = client_for(Replies("one", "two")).write("test", [ask("a"), ask("b"), ask("a")])
    assert [answer.value for answer in answers] == ["one", "two", "one"]


def test_replies_before_a_failure_in_the_batch_are_kept(client_for):
    with pytest.raises(ModelError):
        client_for(Replies("one")).write("test", [ask("a"), ask("b")])
    assert [a.value for a in client_for(Replies("two")).write("test", [ask("a"), ask("b")])] == ["one", "two"]


def test_a_repaired_reply_replays_from_the_cache(client_for):
    backend = Replies("no", '{"a": 1}')
    first = client_for(backend).write_json("test", [ask("q")], [json_object])
    again = client_for(Replies()).write_json("test", [ask("q")], [json_object])
    assert first[0].value == again[0].value == {"a": 1}
    assert [m.role for m in backend.requests[1].prompt] == ["user", "assistant", "user"]
    assert "no JSON object" in backend.requests[1].prompt[-1].content


def test_a_failure_gets_one_repair_and_is_never_cached(client_for):
    (failed,) = client_for(Replies("no", "still no", "{}")).write_json("test", [ask("q")], [json_object])
    assert (failed.value, failed.problem, len(failed.exchanges)) == (None, "the reply holds no JSON object", 2)
    (later,) = client_for(Replies('{"a": 1}')).write_json("test", [ask("q")], [json_object])
    assert (later.value, len(later.exchanges)) == ({"a": 1}, 1)


@pytest.mark.parametrize("reply", [json.dumps({"label": "Up"}), "up.", "<think>down?</think>UP"])
def test_a_label_is_read_from_an_object_or_a_bare_word(client_for, reply):
    assert client_for(Replies(reply)).choose("test", [ask("q").prompt], ["up", "down"])[0].value.label == "up"


def test_a_prompt_s_example_answers_take_the_form_that_the_schema_forces(client_for):
    prompt = (Message("user", "up"), Message("assistant", "up"), Message("assistant", "Noted."), Message("user", "q"))
    (answer,) = client_for(Replies("down")).choose("test", [prompt], ["up", "down"])
    assert [m.content for m in answer.exchanges[0].request.prompt] == ["up", '{"label": "up"}', "Noted.", "q"]


def test_scoring_needs_a_backend_with_probabilities(client_for):
    with pytest.raises(ModelError, match="no exact probabilities"):
        client_for(Replies()).score("test", [Scoring((), ("text",))])


def test_a_damaged_cache_is_named(tmp_path):
    (tmp_path / FILE_NAME).write_bytes(b"garbage" * 1000)
    with pytest.raises(MemtraderError, match=r"is damaged.*Delete it"):
        Cache(tmp_path)


@pytest.mark.fresh_vectors
def test_embeddings_are_unit_vectors_that_follow_meaning_and_ignore_their_batch(tmp_path):
    texts = ["The firm moves its office", "The company relocates its headquarters", "Quarterly profit doubled"]
    move, relocate, profit = Embedder(OnnxEncoder(EmbeddingsConfig()), Cache(tmp_path / "a")).embed(texts)
    assert np.linalg.norm(move) == pytest.approx(1)
    assert move @ relocate > 0.5 > 0.3 > move @ profit
    assert np.array_equal(move, Embedder(OnnxEncoder(EmbeddingsConfig()), Cache(tmp_path / "b")).embed(texts[:1])[0])
