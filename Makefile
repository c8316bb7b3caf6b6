PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PIP := $(BIN)/pip install --quiet --no-compile --constraint constraints.txt
TORCH := $(shell grep '^torch==' constraints.txt)

# pip compiles nothing, as most modules are never imported. Python must keep those that it does compile.
unexport PYTHONDONTWRITEBYTECODE

demo: $(VENV)/.installed
	$(BIN)/leveret demo

# Tests run in lanes, side by side. Each is one pytest process, which imports and starts only what it needs.
# These share one federation. The first ones stop its workers, and the last one its broker.
federation := tests/transport tests/stack/test_rights.py tests/stack/test_members.py \
	tests/stack/test_doctor.py tests/registry/test_stores.py $(wildcard tests/*/test_federation.py) tests/system \
	tests/converter/test_real_stack.py
# These fork their parties, so they keep out of processes that have run servers or TensorFlow.
vertical := tests/vertical
horizontal := tests/horizontal tests/contract tests/runtime tests/scale/test_dask.py tests/crypto
# These start programs of their own.
programs := tests/stack tests/cli tests/examples tests/release tests/party
NAMED := $(federation) $(vertical) $(horizontal) $(programs)
rest := $(filter-out $(NAMED) tests/support tests/__pycache__,$(patsubst %/,%,$(wildcard tests/*/)))
LANES := federation vertical horizontal programs rest
PYTEST = $(BIN)/pytest --quiet $($*) $(addprefix --ignore ,$(filter $(addsuffix /%,$($*)),$(NAMED)))

.PHONY: demo test long $(LANES:%=test-%) $(LANES:%=long-%) browser servers bytecode lint lowest chaos bench

test:
	@$(MAKE) --no-print-directory --jobs --keep-going --output-sync lint $(LANES:%=test-%)

long: $(LANES:%=long-%)

# The federation's tests wait for one process after another, so the other lanes give way to them.
$(LANES:%=test-%): test-%: bytecode servers
	$(if $(filter federation,$*),,nice) $(PYTEST) --durations 5

test-rest: browser

# pytest ends with 5 where a lane has no long test.
$(LANES:%=long-%): long-%: $(VENV)/.installed-dev
	$(PYTEST) -m long || [ $$? = 5 ]

# Compiled here once, and not by every lane at the same moment.
bytecode: $(VENV)/.installed-dev
	@$(BIN)/python -c "import torch._dynamo" & \
		$(BIN)/python -c "import hypothesis, pandas, pytest, sklearn.metrics, leveret_registry.server"; wait

servers: $(VENV)/.installed-dev
	-@$(BIN)/python -c "from leveret.stack.servers import SERVERS, find_programs; find_programs(SERVERS)"

# The web pages are tested in Chromium. Without it those tests are skipped, or fail where CI is set.
browser:
	@command -v chromium || command -v chromium-browser || { \
		[ "$$(id -u)" = 0 ] && apt-get update -qq && \
		DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends chromium >/dev/null; \
	} || echo "Install Chromium to test the web pages."

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/lint-imports .ci/annotations.toml
	nice $(BIN)/mypy

# The oldest release of each dependency that pyproject.toml allows. The tools for testing stay new.
LOWEST := .venv-lowest
LOWEST_GOALS ?= $(LANES:%=test-%)
lowest:
	rm -rf $(LOWEST)
	$(MAKE) VENV=$(LOWEST) $(LOWEST)/.torch
	$(LOWEST)/bin/pip install --quiet uv
# Held to the very build that is installed, uv can fetch no other torch.
	$(LOWEST)/bin/pip freeze | grep '^torch==' > $(LOWEST)/held.txt
	$(LOWEST)/bin/uv pip install --quiet --python $(LOWEST) --constraint $(LOWEST)/held.txt --only-binary :all: \
		--resolution lowest-direct --editable '.[dask,onnx,postgres,tensorflow,text]'
	$(LOWEST)/bin/uv pip freeze --python $(LOWEST) --exclude-editable > $(LOWEST)/held.txt
	$(LOWEST)/bin/uv pip install --quiet --python $(LOWEST) --constraint $(LOWEST)/held.txt --editable '.[dev]'
	touch $(LOWEST)/.installed $(LOWEST)/.installed-dev
	$(MAKE) VENV=$(LOWEST) --keep-going $(LOWEST_GOALS)

# In a namespace of its own, any user may mount the small disks that it fills.
chaos: $(VENV)/.installed-dev
	unshare --map-root-user --mount $(BIN)/python -m benchmarks.chaos $(ARGS)

bench: $(VENV)/.installed-dev
	$(BIN)/python -m benchmarks.run $(ARGS)

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

# The usual index has only torch's CUDA build for Linux, which is gigabytes. pip's own settings may already
# lead to the CPU build, and uv knows where PyTorch keeps it.
$(VENV)/.torch: constraints.txt | $(BIN)/pip
ifdef WITH_CUDA
	$(PIP) torch
else
	$(PIP) --no-deps $(TORCH)+cpu 2>/dev/null || \
		{ $(PIP) uv && $(BIN)/uv pip install --quiet --python $(VENV) --no-deps --torch-backend cpu $(TORCH); }
endif
	touch $@

$(VENV)/.installed: pyproject.toml $(VENV)/.torch
	$(PIP) --editable .
	touch $@

$(VENV)/.installed-dev: pyproject.toml $(VENV)/.torch
# uv is quicker by a minute, but reads none of pip's settings.
ifdef WITH_UV
	$(PIP) uv
	$(BIN)/uv pip install --quiet --python $(VENV) --constraint constraints.txt --editable '.[dev]'
else
	$(PIP) --editable '.[dev]'
endif
	touch $@ $(VENV)/.installed
