"""Forced alignment of reference transcripts."""
