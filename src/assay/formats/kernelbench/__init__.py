"""KernelBench: a problem defines `Model` and `get_inputs`, and a candidate `ModelNew`."""
