"""What a turn is given to go on: retrieval, documents, cards, feedback and habits."""
