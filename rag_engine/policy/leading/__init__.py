"""A belief, a plan or a piece of work that a message offers for agreement, and the neutral check of it."""
