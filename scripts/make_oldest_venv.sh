#!/usr/bin/env bash
# Creates .venv/oldest, with the Python and the torch of KernelBench's own environment.
set -euo pipefail
cd "$(dirname "$0")/.."

# pyenv's python3.10 is on the path, but runs only if that version is chosen.
if ! python=$(PYENV_VERSION=3.10 python3.10 -c 'import sys; print(sys.executable)' 2>/dev/null); then
  if ! command -v micromamba >/dev/null; then
    echo "Put python3.10 on the path, or install micromamba to fetch it." >&2
    exit 1
  fi
  python=$PWD/.venv/python3.10/bin/python
  [ -x "$python" ] || micromamba create --quiet --yes --prefix "$PWD/.venv/python3.10" --channel conda-forge python=3.10
fi

uv() { .venv/bin/python -m uv --quiet --system-certs "$@"; }
uv venv --allow-existing --python "$python" .venv/oldest
# PyPI's CUDA build, since only that shows whether CUDA candidates link. Its import needs NVIDIA's libraries.
uv pip install --python .venv/oldest --editable '.[dev]' 'torch==2.9.*'
