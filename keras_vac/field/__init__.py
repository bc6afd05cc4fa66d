"""Real bad pictures: how they differ, what to borrow from them, and what their labels may be."""

DIAGNOSED_PICTURES = 500
