"""Personas as their owners define them, and character cards."""
