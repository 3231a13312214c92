"""The FinLLM challenge and FinLMEval: a model labels, tags or summarizes a file, and its answers are scored."""
