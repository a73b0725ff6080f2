"""AArch64 on any host: QEMU runs the code, and llvm-mca prices the instructions that it executed."""
