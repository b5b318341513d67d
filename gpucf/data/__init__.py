"""Interactions and items: what they are, what their values mean, and how they are held."""
