"""Output folders and files that survive a crash, and the locks on them."""
