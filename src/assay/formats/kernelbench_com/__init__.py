"""The problem folders of kernelbench.com, whose files look like KernelBench's and are run differently."""
