"""Reads files as documents for a corpus."""
