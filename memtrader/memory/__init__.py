"""Four layers of memory: scoring, recall, feedback, forgetting and their store."""
