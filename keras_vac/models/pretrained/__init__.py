"""Loading published PyTorch weights from safetensors, without PyTorch."""
