"""All that speaks Redis. docs/storage.md describes the keys."""
