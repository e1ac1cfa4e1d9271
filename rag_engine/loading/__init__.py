"""Finds plugins, and works out from flags and experiments which of them a turn gets."""
