"""`rolecall serve`: the review application and OpenAI's transcription endpoint. Requires the `serve` extra."""
