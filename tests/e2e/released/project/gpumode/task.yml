files:
  - {name: submission.py, source: "@SUBMISSION@"}
  - {name: reference.py, source: reference.py}
lang: py
tests:
  - {size: 5, seed: 1}
benchmarks:
  - {size: 8, seed: 2}
