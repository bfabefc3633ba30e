# Every target sets up what it needs in its own virtual environment.
PYTHON ?= python3
VENV ?= .venv
BUILD ?= build/wheel
BIN := $(abspath $(VENV))/bin
export PATH := $(BIN):$(PATH)

SOURCES := meson.build meson.options $(shell find csrc src -type f -not -name '*.pyc')
LINTED := $(SOURCES) $(wildcard examples/*/* tests/api/* bench/*)
C_FILES := $(filter %.c %.h,$(LINTED))
CYTHON_FILES := $(filter %.pyx %.pxi %.pxd,$(LINTED))

.PHONY: demo dev test quick lint format bench clean dropin suites hosts stress compare api manual

demo: $(VENV)/.installed
	mkdir -p build
	$(BIN)/python examples/write_wines.py build/wines.csv
	$(BIN)/coterie cluster build/wines.csv --exclude grape --report build/wines.html

test: $(VENV)/.installed $(VENV)/.group-test
	$(BIN)/pytest -n auto --dist loadgroup -q $(TESTS)

# The kernels against their references on a few random cases each, every docstring's example,
# published answers, and the files of earlier releases.
QUICK_TESTS := tests/core tests/test_examples.py tests/test_outside_answers.py \
	tests/saving/test_released_files.py --deselect tests/test_examples.py::test_pages

dev: $(VENV)/.editable $(VENV)/.group-test

quick: dev
	$(BIN)/pytest -n auto --dist loadgroup -q --hypothesis-profile=brief $(QUICK_TESTS)

lint: $(VENV)/.installed $(VENV)/.group-lint
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/cython-lint $(CYTHON_FILES)
	$(BIN)/clang-format --dry-run -Werror $(C_FILES)
	$(BIN)/mypy
	$(BIN)/stubtest --ignore-missing-stub --mypy-config-file pyproject.toml coterie._native._coterie_native
	$(BIN)/lint-imports --no-cache
	$(BIN)/python tools/check_layers.py

format: $(VENV)/.group-lint
	$(BIN)/clang-format -i $(C_FILES)
	$(BIN)/ruff format
	$(BIN)/ruff check --fix

# scikit-learn's own tests, on our classes.
dropin: $(VENV)/.installed $(VENV)/.group-test
	$(BIN)/python tests/dropin/borrow_tests.py

# The suites of scikit-learn and imbalanced-learn, under coterie.accel.
suites: $(VENV)/.installed $(VENV)/.group-test $(VENV)/.group-suites
	$(BIN)/python tests/dropin/under_accel.py
	$(BIN)/python tests/dropin/under_accel.py imblearn
	$(BIN)/python bench/accel.py libraries

# The recipes in docs/hosts.md. Their packages limit the versions of others, so they get an environment
# of their own.
hosts:
	$(MAKE) VENV=build/hosts/venv BUILD=build/hosts/wheel test-hosts

.PHONY: test-hosts
test-hosts: $(VENV)/.installed $(VENV)/.group-hosts
	$(BIN)/pip install -q --no-deps 'bertopic>=0.17'
	MPLBACKEND=agg $(BIN)/pytest -q -m hosts tests/hosts

# `make test` runs these too, on fewer random cases.
stress: $(VENV)/.installed $(VENV)/.group-test
	$(BIN)/pytest -n auto -q --hypothesis-profile=thorough tests/stress tests/saving tests/accel/test_differential.py

# One run with BENCH_ARGS=--benchmark-autosave, a later one with BENCH_ARGS=--benchmark-compare.
bench: $(VENV)/.installed $(VENV)/.group-test
	$(BIN)/pytest bench $(BENCH_ARGS)

api: $(VENV)/.installed
	$(BIN)/python tools/write_api.py docs/api.md

manual: $(VENV)/.group-manual
	$(BIN)/mkdocs build --strict

compare: $(VENV)/.installed
	$(BIN)/python bench/compare $(COMPARE_ARGS)

include tools/proofs.mk

clean:
	rm -rf $(VENV) build

# Dependency groups need pip 25.1.
$(VENV)/.created:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install -q 'pip>=25.1'
	touch $@

$(VENV)/.group-%: pyproject.toml $(VENV)/.created
	$(BIN)/pip install -q --group $*
	touch $@
.PRECIOUS: $(VENV)/.group-%

# Both ways to install share one build folder, so rebuilds and switches between them are quick.
INSTALL = $(BIN)/pip install -q --no-build-isolation -Cbuild-dir=$(BUILD) \
	$(addprefix -Csetup-args=,$(MESON_ARGS))

# A real wheel, so that the tests see what users get.
$(VENV)/.installed: $(SOURCES) $(VENV)/.group-build
	rm -f $(VENV)/.editable
	$(INSTALL) '.[all]'
	touch $@

# Python is read from src/, and importing coterie recompiles any C that has changed.
$(VENV)/.editable: $(VENV)/.group-build
	rm -f $(VENV)/.installed
	$(INSTALL) --editable '.[all]'
	touch $@
