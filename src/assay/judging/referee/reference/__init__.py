"""The reference's side of a workload: its inputs, its answers and its own errors."""
