# Checks that need a build, an interpreter or a CPU of their own. Each works in build/<target>.

.PHONY: proofs asan tsan arm windows macos large downstream packages matrix oldest clang newest free

# One instruction set keeps these builds short: AVX2 where there is one. ISA=all checks each.
ISA ?= $(if $(filter x86_64,$(shell uname -m)),avx2,baseline)
PYTEST := $(BIN)/pytest -n auto --dist loadgroup -q

# Run before a release. The other platforms need the Debian packages that are named below.
proofs: asan tsan arm windows macos

# Sanitizers, with GCC on Linux. Python is not built with them, so their libraries are preloaded.
# A report ends its process, and is left in build/<target>/report.* in case a test hides that.

COMMA := ,
runtime = $(shell gcc -print-file-name=lib$(1).so)
REPORT = halt_on_error=1:allocator_may_return_null=1:log_path=$(abspath build/$@/report)

# The arguments are the sanitizers, the environment and pytest's own.
define sanitize
	rm -rf build/$@/site build/$@/report.*
	CC=gcc $(BIN)/pip install -q --no-build-isolation --no-deps --target build/$@/site \
		-Cbuild-dir=build/$@/meson $(addprefix -Csetup-args=,-Db_sanitize=$(1) -Disa=$(ISA) \
		-Dchecks=true -Doptimization=1 -Db_ndebug=false -Dc_args=-g1) .
	build/$@/meson/tests/api/checks
	PYTHONPATH=$(abspath build/$@/site) $(2) $(PYTEST) $(3); status=$$?; \
		! find build/$@ -maxdepth 1 -name 'report.*' -exec cat {} + | grep . && exit $$status
endef

# Python itself leaks at exit, so only the C program looks for leaks.
asan: export UBSAN_OPTIONS = $(REPORT):print_stacktrace=1
asan: $(VENV)/.installed $(VENV)/.group-test
	$(call sanitize,address$(COMMA)undefined,ASAN_OPTIONS=$(REPORT):detect_leaks=0 \
		LD_PRELOAD="$(call runtime,asan) $(call runtime,stdc++)",$(TESTS))

# Kernels run tens of times slower here, so the tests are a chosen few. OpenBLAS's own threads
# would be reported too.
THREADED_TESTS := tests/native -k 'not progress'
tsan: $(VENV)/.installed $(VENV)/.group-test
	$(call sanitize,thread,TSAN_OPTIONS=$(REPORT):die_after_fork=0 OPENBLAS_NUM_THREADS=1 \
		COTERIE_NUM_THREADS=8 LD_PRELOAD=$(call runtime,tsan),$(or $(TESTS),$(THREADED_TESTS)))

# Other platforms, with their own Pythons: see tools/cross.py. These two need micromamba.

FAMILIES := $(addprefix tests/,core saving ensemble cluster/test_optics_and_mean_shift.py \
	linear_model/test_lasso.py svm/test_relatives.py)
cross = MAKEFLAGS= $(BIN)/python tools/cross.py $@ $(1) $(or $(TESTS),$(2))

# Needs Debian's gcc-aarch64-linux-gnu, libc6-dev-arm64-cross, libstdc++6-arm64-cross and qemu-user.
ifeq ($(shell uname -m),x86_64)
arm: $(VENV)/.group-cross
	$(call cross,$(or $(ARM_ISA),all),$(FAMILIES) -k '(hypothesis and not edited) or released_model')
else
arm: $(VENV)/.installed $(VENV)/.group-test
	$(PYTEST) $(or $(TESTS),$(FAMILIES))
endif

# Needs Debian's clang-19, lld-19, llvm-19, gcc-mingw-w64-x86-64-win32 and wine.
windows: $(VENV)/.group-cross
	$(call cross,$(or $(WINDOWS_ISA),all),$(FAMILIES) tests/cli tests/native tests/stress)

# Compiles and links the C, but not the bindings: Meson cannot use a Python for macOS that it cannot
# run. zig brings Clang, a linker and macOS's headers, and leaves a file in the working folder.
macos: $(VENV)/.group-macos
	mkdir -p build/$@
	cd build/$@ && $(BIN)/meson setup --reconfigure --cross-file=$(CURDIR)/tools/macos.ini \
		-Dextension=false -Dchecks=true -Dwerror=true -Disa=$(or $(ARM_ISA),all) meson $(CURDIR)
	$(BIN)/meson compile -C build/$@/meson

large: $(VENV)/.installed $(VENV)/.group-test
	$(BIN)/pytest -q -m large

# Packages.

build/dist/.wheel: $(VENV)/.installed
	rm -rf build/dist
	$(BIN)/pip wheel -q --no-build-isolation --no-deps -Cbuild-dir=$(BUILD) -w build/dist \
		$(addprefix -Csetup-args=,$(MESON_ARGS)) .
	touch $@

downstream: build/dist/.wheel $(VENV)/.group-test $(VENV)/.group-packages
	$(PYTEST) -m downstream tests/packages

# The sdist and the git URL hold what is committed, not the working tree.
packages: build/dist/.wheel $(VENV)/.group-test $(VENV)/.group-packages
	COTERIE_TEST_ISA=$(ISA) $(BIN)/pytest -q -m 'downstream or source' tests/packages

# The tests on other interpreters, dependencies and compilers.

PYTHON_OLDEST ?= python3.11
PYTHON_CLANG ?= python3.12
PYTHON_NEWEST ?= python3.14
PYTHON_FREE ?= python3.14t
test_with = $(MAKE) test PYTHON=$(1) VENV=build/$@/venv BUILD=build/$@/meson \
	MESON_ARGS='-Disa=$(ISA) -Dwerror=true'

matrix: oldest clang newest free

# Some estimator checks that we are expected to fail are easier in the oldest scikit-learn.
oldest:
	mkdir -p build/$@
	$(PYTHON_OLDEST) tools/oldest.py > build/$@/constraints.txt
	PIP_CONSTRAINT=$(abspath build/$@/constraints.txt) $(call test_with,$(PYTHON_OLDEST)) \
		TESTS='-o xfail_strict=false $(TESTS)'

clang:
	CC=clang $(call test_with,$(PYTHON_CLANG))

newest:
	$(call test_with,$(PYTHON_NEWEST))

# Some of the full tests' packages have no wheels for a Python without the GIL.
free:
	$(MAKE) build/$@/venv/.group-portable build/$@/venv/.installed PYTHON=$(PYTHON_FREE) \
		VENV=build/$@/venv BUILD=build/$@/meson MESON_ARGS='-Disa=$(ISA) -Dwerror=true'
	build/$@/venv/bin/pytest -n auto -q $(or $(TESTS),tests/native tests/stress tests/ensemble)
