"""The numerical primitives and their back ends."""
