"""AArch64 on any host: QEMU runs the code, and llvm-mca estimates the cycles of what it executed."""
