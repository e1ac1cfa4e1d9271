"""A controller above any chat model: personas that hold under pressure and change for a good reason."""
