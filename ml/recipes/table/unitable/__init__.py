"""The `unitable` architecture, after Peng et al. (2024): three encoder-decoders and their steps."""
