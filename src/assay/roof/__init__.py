"""The least time that a call can take: its bytes and operations, against the device's measured peaks."""
