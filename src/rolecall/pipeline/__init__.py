"""The stages from a recording to a transcript. This module imports nothing, so that `options` is cheap to import."""
