"""Beam search with shallow fusion and contextual biasing."""
