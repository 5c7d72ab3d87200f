"""Language modelling: Llama-style pretraining on text, or from text to semantic codes."""
