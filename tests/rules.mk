# `make test` and `make lint`.

TEST_OBJECTS := $(call objects,$(call sources,tests/support tests/unit tests/api))
# -g1 is enough for the lines in a report, and builds in two thirds of the time.
SANITIZE := -O1 -g1 -fno-omit-frame-pointer -fsanitize=address,undefined,float-cast-overflow \
    -fno-sanitize-recover=all
# Functions that a test stands in for, through the linker: __wrap_NAME gets every call to NAME.
TEST_WRAPS += mask_visible mask_hide

.PHONY: test test-unit test-sanitized test-http lint lint-c lint-scripts format

test: ## Install missing packages, then run every test that needs no download
	@.ci/setup build test
	+@$(SUBMAKE) all $(BUILD)/tests
	+@$(SUBMAKE) --output-sync test-sanitized test-unit test-http

# Each file is a suite, and a target, so that they run side by side.
SUITES := $(sort $(patsubst %_test.c,%,$(notdir $(wildcard tests/unit/*_test.c tests/api/*_test.c))))
test-unit: $(SUITES:%=suite-%)
suite-%: $(BUILD)/tests
	@CK_RUN_SUITE=$* $<

test-sanitized:
	+@$(SUBMAKE) BUILD=$(BUILD)/sanitized CFLAGS='$(SANITIZE)' test-unit

test-http: $(BUILD)/attnd
	ATTND=$(abspath $<) $(PYTHON) -m pytest -q -p no:cacheprovider $(or $(HTTP_TESTS),tests/http)

LINK_TESTS = @echo "LD $@" && \
    $(LINK) -o $@ $^ $(LIBS) $(shell $(PKG_CONFIG) --libs check) $(TEST_WRAPS:%=-Wl,--wrap=%)
$(BUILD)/tests: $(TEST_OBJECTS) $(ARCHIVES)
	$(LINK_TESTS)

files = $(sort $(shell find core api server tests docker .ci -name node_modules -prune -o \
    -name '$(1)' -print 2>/dev/null))
LINTERS := $(BUILD)/linters
# How far the static analyser follows each function. Its own default, 225000, takes six times as long.
ANALYZER_NODES ?= 10000

lint: ## Check format, include direction, warnings, clang-tidy, ruff, mypy and shellcheck
	@.ci/setup build test lint
	+@$(SUBMAKE) lint-c lint-scripts $(LINT_TARGETS)

lint-c: $(patsubst %,$(BUILD)/lint/%.ok,$(call files,*.c))
	@clang-format --dry-run --Werror $(call files,*.[ch])
	@$(PYTHON) .ci/check_includes.py

# One file at a time, so that a second run checks only what changed. The build reuses the object.
$(BUILD)/lint/%.ok: % .clang-tidy
	@echo "LINT $<"
	@mkdir -p $(@D) $(dir $(call objects,$<)) && $(COMPILE) -Werror -MMD -MP -MF $@.d \
	    -MT $@ -MT $(call objects,$<) -c $< -o $(call objects,$<)
	@clang-tidy --quiet $< -- $(LANGUAGE) -fno-caret-diagnostics \
	    -Xclang -analyzer-config -Xclang max-nodes=$(ANALYZER_NODES)
	@touch $@

lint-scripts: $(LINTERS)/ready
	$(LINTERS)/bin/ruff check --no-cache .ci docker tests
	$(LINTERS)/bin/ruff format --no-cache --check .ci docker tests
	$(LINTERS)/bin/mypy --config-file .mypy.ini --cache-dir $(BUILD)/mypy
	shellcheck .ci/run .ci/setup $(call files,*.sh)

$(LINTERS)/ready: .ci/linters.txt
	$(PYTHON) -m venv $(LINTERS) && $(LINTERS)/bin/pip install --quiet -r $< && touch $@

format: $(LINTERS)/ready ## Rewrite C and Python in the project's format
	clang-format -i $(call files,*.[ch])
	$(LINTERS)/bin/ruff format --no-cache .ci docker tests

-include $(shell find $(BUILD)/lint -name '*.d' 2>/dev/null)
