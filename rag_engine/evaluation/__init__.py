"""Measurement: scripted conversations, replays, reports and benchmarks."""
