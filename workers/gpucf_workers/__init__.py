"""The RQ worker and what keeps it running."""
