"""BERTScore, by its authors' library."""

from collections.abc import Sequence

from memtrader.llm.extras import require
from memtrader.llm.hub import model_file

CHALLENGE_MODEL = "google-bert/bert-base-multilingual-cased"


class BertScorer:
    def __init__(self, model: str) -> None:
        require("local", what="BERTScore (which --bertscore none leaves out)")
        model_file(model, "config.json")  # It explains a wrong name, and switches the hub's telemetry off.
        import bert_score
        import transformers

        from memtrader.llm.backends.encoder_model import loading

        with loading(model):
            # The layer that the authors found best for this model, or else its last.
            layer = bert_score.utils.model2layers.get(model.rpartition("/")[2])
            layer = layer or transformers.AutoConfig.from_pretrained(model).num_hidden_layers
            self._scorer = bert_score.BERTScorer(model_type=model, num_layers=layer)

    def f1(self, truth: Sequence[str], answers: Sequence[str | None]) -> list[float]:
        """Not rescaled. A missing answer has 0."""
        given = {n: answer for n, answer in enumerate(answers) if answer}
        scores = self._scorer.score(list(given.values()), [truth[n] for n in given])[2].tolist() if given else []
        by_row = dict(zip(given, scores, strict=True))
        return [float(by_row.get(n, 0.0)) for n in range(len(truth))]
