"""`assay check`: the validation that every verdict starts with, on many problems and with no candidate."""
