"""Array types, intervals, file handling and model downloads, shared by all layers."""
