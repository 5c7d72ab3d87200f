"""A language model that starts from a base. Only this folder needs transformers and peft."""
