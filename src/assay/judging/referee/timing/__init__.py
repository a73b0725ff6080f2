"""Times the candidate and the baseline in alternation. Every timed call has fresh inputs and is checked."""
