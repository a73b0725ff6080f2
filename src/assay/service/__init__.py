"""`assay serve`: the judge behind HTTP, with a durable queue."""
