# `make fuzz` and `make fuzz-quick`. Every C file in this folder is a libFuzzer target.

FUZZ_TARGETS ?= $(basename $(notdir $(wildcard tests/fuzz/*.c)))
FUZZ_SECONDS ?= 600
FUZZ_OPTIONS ?= -max_len=8192 -timeout=60

.PHONY: fuzz fuzz-quick fuzz-seeds

fuzz: ## Fuzz each parser for ten minutes: make fuzz [FUZZ_SECONDS=600] [FUZZ_TARGETS=request]
	@.ci/setup build fuzz
	+@$(SUBMAKE) --keep-going BUILD=$(BUILD)/fuzz CC=clang \
	    CFLAGS='$(SANITIZE) -fsanitize=fuzzer-no-link' $(addprefix fuzz-run-,$(FUZZ_TARGETS))

fuzz-quick: ## Fuzz each parser for ten seconds
	@$(MAKE) --no-print-directory fuzz FUZZ_SECONDS=10

.PRECIOUS: $(BUILD)/fuzzers/% $(BUILD)/obj/tests/fuzz/%.o
$(BUILD)/fuzzers/%: $(BUILD)/obj/tests/fuzz/%.o $(BUILD)/libfuzz.a $(BUILD)/libattnd-api.a \
    $(BUILD)/libattnd.a
	@echo "LD $@"
	@mkdir -p $(@D) && $(LINK) -fsanitize=fuzzer -o $@ $^ $(LIBS)

# An archive, so that only the targets that call the JSON mutator get it.
$(BUILD)/libfuzz.a: $(call objects,$(wildcard tests/fuzz/support/*.c))
	@rm -f $@ && $(AR) qcs $@ $^

fuzz-seeds:
	@$(PYTHON) tests/fuzz/seeds.py $(BUILD)/corpus

fuzz-run-%: $(BUILD)/fuzzers/% fuzz-seeds
	@mkdir -p $(BUILD)/corpus/$* $(BUILD)/findings
	@UBSAN_OPTIONS=print_stacktrace=1 $< $(FUZZ_OPTIONS) -max_total_time=$(FUZZ_SECONDS) \
	    -artifact_prefix=$(BUILD)/findings/$*- $(BUILD)/corpus/$* \
	    $(wildcard tests/fuzz/seeds/$*) 2>$(BUILD)/$*.log || \
	    { grep -v '^#[0-9]' $(BUILD)/$*.log | tail -n 80; exit 1; }
	@echo "$*: $$(tail -n 1 $(BUILD)/$*.log)"
