"""SOL-ExecBench and FlashInfer-Bench, whose definitions, solutions and traces are dialects of one schema."""
