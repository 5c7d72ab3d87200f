"""Text classification: a fine-tuned encoder of the BERT family."""
