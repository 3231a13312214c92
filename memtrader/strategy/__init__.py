"""What a strategy is given and what it answers, and the built-in rules."""
