"""The models: chat, embeddings and entailment."""
