"""The procedure that reaches a verdict, and the processes that carry it out."""
