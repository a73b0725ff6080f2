"""For one's own kernel: a problem defines `reference` and `inputs`, and a candidate `kernel`."""
