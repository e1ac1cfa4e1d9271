"""`rag-engine bench`: what the service itself costs, with a stand-in for the chat model."""
