"""How well local models label sentiment as the agent asks for it, on 30 texts of each label.

python benchmarks/labels.py TEST.jsonl MODEL...
"""

import json
import sys
from collections import Counter
from pathlib import Path

from memtrader import Config
from memtrader.config.presets import with_preset
from memtrader.llm.session import ModelSession
from memtrader.market.documents import SENTIMENTS
from memtrader.text.classify import sentiments

EACH = 30


def main() -> None:
    rows = [json.loads(line) for line in Path(sys.argv[1]).read_text().splitlines()]
    for model in sys.argv[2:]:
        with ModelSession(with_preset(Config().with_settings({"llm.model": model})).models()) as models:
            for label in SENTIMENTS:
                texts = [row["text"] for row in rows if row["label"] == label][:EACH]
                answers = sentiments(models.labeller, models.templates, texts, "sentiment")
                print(model, label, dict(Counter(answer.value.label for answer in answers)))


if __name__ == "__main__":
    main()
