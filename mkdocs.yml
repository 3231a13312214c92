site_name: memtrader
site_dir: build/site
use_directory_urls: false
strict: true
exclude_docs: "*.py"
theme:
  name: readthedocs
  highlightjs: false # It would load from another site.
extra_css: [site.css]
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn
nav:
  - index.md
  - Tutorials:
      - tutorials/backtest.md
      - tutorials/strategy.md
  - How-to guides:
      - guides/fetching.md
      - guides/importing.md
      - guides/models.md
      - guides/costs.md
      - guides/faults.md
      - guides/review.md
      - guides/strategies.md
      - guides/portfolio.md
      - guides/forward.md
      - guides/studies.md
      - guides/other-tools.md
      - guides/text.md
      - guides/text-training.md
      - guides/consistency.md
      - guides/calls.md
  - Explanations:
      - concepts/time.md
      - concepts/agent.md
      - concepts/memory.md
      - concepts/scoring.md
      - concepts/evidence.md
  - Results:
      - results/stocks.md
      - results/checks.md
      - results/speed.md
      - results/text.md
      - results/consistency.md
      - results/calls.md
  - Reference:
      - reference/glossary.md
      - reference/commands.md
      - reference/config.md
      - reference/python.md
      - reference/datasets.md
      - reference/runs.md
      - reference/templates.md
      - contributing.md
