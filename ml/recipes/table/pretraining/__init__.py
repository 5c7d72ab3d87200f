"""What the architectures share for pretraining: the VQ-VAE, crops and masking."""
