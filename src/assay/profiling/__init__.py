"""Why a kernel is slow: its launches, its place on the roofline, and hardware counters."""
