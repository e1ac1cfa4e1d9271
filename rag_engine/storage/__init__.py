"""SQL, the authority for all that we write, and Qdrant, its index."""
