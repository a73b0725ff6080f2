"""The accepted and the candidate build command, and the files that they depend on."""
