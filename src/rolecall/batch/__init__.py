"""Transcription of many recordings into one output directory, locally or on a Ray cluster."""
