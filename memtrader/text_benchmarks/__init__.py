"""The benchmarks of the FinLLM challenge and FinLMEval, in which a model labels, tags or summarizes texts."""
