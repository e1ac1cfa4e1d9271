"""The engine and one running turn: its place in a conversation, its prompt, its model calls and its record."""
