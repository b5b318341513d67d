"""Exact, always-fresh collaborative filtering on GPU or CPU."""
