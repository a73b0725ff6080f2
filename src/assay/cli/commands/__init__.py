"""A file for each subcommand. Each imports its work when it is called, so that `assay --help` is quick."""
