"""One day of one agent: intake, character, the decision and reflection."""
