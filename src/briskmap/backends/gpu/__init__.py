"""The stages on a GPU: Triton kernels on PyTorch tensors. No step adds floats atomically."""
