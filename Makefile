PYTHON ?= python3
BIN := .venv/bin
# One more than CI has cores, because tests also wait: for timeouts, and for servers to start.
WORKERS ?= 3
GPU_WORKERS ?= 8
GPU_PYTEST := $(if $(wildcard .venv/installed),$(BIN)/python,$(PYTHON)) -m pytest --durations=15

.PHONY: demo test test-gpu lint

demo: .venv/installed
	$(BIN)/python examples/demo.py

test: .venv/installed
	$(BIN)/python -m pytest -m "not gpu" -n $(WORKERS) --dist loadfile --no-loadscope-reorder --durations=25

# First the tests that can share the GPU, then those that need it alone, over one new build cache.
# It does not create .venv, so that it runs with the Python of a GPU image.
test-gpu:
	export PYTHONPATH="$(CURDIR)/src$${PYTHONPATH:+:$$PYTHONPATH}" ASSAY_CACHE_DIR="$$(mktemp -d)"; \
	trap 'rm -rf "$$ASSAY_CACHE_DIR"' EXIT; \
	chmod 755 "$$ASSAY_CACHE_DIR"; \
	$(GPU_PYTEST) -m "gpu and not exclusive" -n $(GPU_WORKERS) --dist loadgroup; shared=$$?; \
	$(GPU_PYTEST) -m "gpu and exclusive" && exit $$shared

lint: .venv/installed
	$(BIN)/python -m ruff check .
	$(BIN)/python -m ruff format --check .
	$(BIN)/python -m mypy

.venv/installed: pyproject.toml
	$(PYTHON) scripts/make_venv.py
	touch $@
