"""Builds the reader's and the comparer's weights. docs/training.md has the command."""
