"""A character in a story: its limits, its manner, and what may change them."""
