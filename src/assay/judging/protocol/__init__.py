"""What crosses a process boundary. Nothing here imports torch."""
