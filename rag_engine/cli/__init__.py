"""The `rag-engine` command."""
