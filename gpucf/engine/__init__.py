"""The matrix and the maths on it. Knows ids, and no Redis."""
