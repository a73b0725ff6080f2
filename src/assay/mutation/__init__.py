"""Audits of a problem's tests: faults are planted in a right kernel, and each suite's kills are counted."""
