"""Ways to tell a right answer from a wrong one. They know tensors, and no format or process."""
