"""Commitments: what a persona stands on, and how a dispute over one is checked."""
