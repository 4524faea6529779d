# Checks of the kernels that are too slow for `make test`, and their benchmarks.

.PHONY: bench-kernels test-all-floats test-neon test-avx512

bench-kernels: ## Time each kernel in plain C, OpenBLAS and vector code [ONLY=linear]
	@.ci/setup build
	@$(SUBMAKE) $(BUILD)/kernel_bench
	@$(BUILD)/kernel_bench '$(ONLY)'

test-all-floats: ## Check that each of the 2^32 floats reads back from its text; takes minutes
	@.ci/setup build
	@$(SUBMAKE) $(BUILD)/all_floats
	$(BUILD)/all_floats

KERNEL_TOOLS := $(addprefix $(BUILD)/,kernel_bench all_floats)
$(KERNEL_TOOLS): $(BUILD)/%: $(BUILD)/obj/tests/kernels/%.o $(BUILD)/libattnd.a
	@echo "LD $@"
	@$(LINK) -o $@ $^ $(LIBS)

# Linked ahead of the archive, these objects take the place of the real ones, and `auto` picks them.
EMULATED_OBJECTS := $(patsubst %.c,$(BUILD)/obj/emulated/%.o,$(call sources,core/kernels/avx512))

test-avx512: ## Run the kernels' tests and PyTorch's cases on AVX-512 and VNNI, emulated by SIMDe
	@.ci/setup build test
	+@$(SUBMAKE) $(BUILD)/emulated_tests
	@for suite in kernels learning_kernels matrix int8 cases; do \
	    CK_RUN_SUITE=$$suite $(BUILD)/emulated_tests || exit; done
	@WITHOUT_VNNI=1 CK_RUN_SUITE=int8 $(BUILD)/emulated_tests

$(BUILD)/obj/emulated/%.o: %.c | libraries
	@echo "CC $< (emulated)"
	@mkdir -p $(@D) && $(COMPILE) -O1 -g0 -mavx2 -mfma -mf16c -Wno-psabi \
	    -include tests/kernels/emulated_avx512.h -MMD -MP -c $< -o $@

$(BUILD)/emulated_tests: $(TEST_OBJECTS) $(EMULATED_OBJECTS) $(ARCHIVES)
	$(LINK_TESTS)

NEON_SOURCES := $(filter-out core/kernels/openblas/%,$(call sources,core/kernels)) \
    core/base/pool.c core/base/random.c tests/kernels/cross/stand_ins.c \
    tests/support/kernel_tables.c \
    $(patsubst %,tests/unit/%_test.c,kernels learning_kernels matrix int8 decimal)

test-neon: ## Cross-compile the kernels' tests for AArch64 and run them under qemu
	@.ci/setup build neon
	@$(SUBMAKE) BUILD=$(BUILD)/neon CC=aarch64-linux-gnu-gcc CFLAGS='-O2 -Werror' \
	    LIBRARY_FLAGS=-Itests/kernels/cross $(BUILD)/neon/cross_tests
	qemu-aarch64 $(BUILD)/neon/cross_tests

$(BUILD)/cross_tests: $(call objects,$(NEON_SOURCES))
	@echo "LD $@"
	@$(LINK) -static -o $@ $^ -lm -pthread
