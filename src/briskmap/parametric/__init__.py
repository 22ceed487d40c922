"""Neural networks that embed rows. Every module but `network` imports PyTorch."""
