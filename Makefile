PYTHON ?= python3
BIN := .venv/bin
# One more than CI has cores, because tests also wait: for timeouts, and for servers to start.
WORKERS ?= 3
GPU_WORKERS ?= 8
GPU_PYTEST := $(if $(wildcard .venv/installed),$(BIN)/python,$(PYTHON)) -m pytest --durations=15
OLDEST_TESTS ?= tests/e2e/compat/test_kernelbench.py tests/unit/checks/test_inputs.py \
	tests/unit/test_backports.py \
	tests/unit/test_package.py::test_every_module_can_be_imported \
	tests/e2e/cli/test_command.py::test_a_refusal_exits_with_1_and_its_replay_command_gives_the_same_evidence \
	tests/e2e/cli/test_installation.py::test_a_wheel_holds_all_that_a_verdict_on_a_native_kernel_needs \
	'tests/e2e/building/test_cuda.py::test_kernels_build_with_the_shim_headers[half_on_the_current_stream]'

.PHONY: demo test test-oldest test-gpu lint vendor

demo: .venv/installed
	$(BIN)/python examples/demo.py

test: .venv/installed
	$(BIN)/python -m pytest -m "not gpu" -n $(WORKERS) --dist loadfile --no-loadscope-reorder --durations=25

# On Python 3.10 with torch 2.9.
test-oldest: .venv/oldest/installed
	.venv/oldest/bin/python -m pytest -m "not gpu" --durations=5 $(OLDEST_TESTS)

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

vendor:
	cd scripts/vendor && npm ci && npm run build

.venv/installed: pyproject.toml
	$(PYTHON) scripts/make_venv.py
	touch $@

.venv/oldest/installed: .venv/installed scripts/make_oldest_venv.sh
	scripts/make_oldest_venv.sh
	touch $@
