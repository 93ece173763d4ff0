"""Fast paths for float32 tensors on a CPU."""
