"""What compilers reach on the library's AArch64 problems, as a folder of files."""
