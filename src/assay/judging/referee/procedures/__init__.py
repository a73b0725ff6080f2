"""What the referee does with a request, from its first step to its last."""
