"""The scenario gate: expected decisions, checked without a chat model."""
