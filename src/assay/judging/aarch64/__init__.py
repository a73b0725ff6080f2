"""Verdicts on the aarch64 target. Its referee runs no user code: that is all in emulators and compilers."""
