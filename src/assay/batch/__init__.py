"""Jobs made of many verdicts."""
