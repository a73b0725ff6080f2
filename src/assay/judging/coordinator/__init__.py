"""The caller's process: it schedules, builds and retries. It imports no torch and runs no user code."""
