"""Generators of labelled pictures."""
