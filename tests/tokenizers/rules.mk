# The tokenizers against the tokenizers library. These need no model weights.

TOKENIZER_DRIVER := $(BUILD)/tokenizer-driver

.PHONY: parity-tokenizers bench-tokenizers tokenizer-fixtures tokenizer-driver

parity-tokenizers: tokenizer-driver reference-python ## Compare tokenizers with Hugging Face's
	$(REFERENCE_PYTHON) -m tests.tokenizers.parity $(TOKENIZER_DRIVER) $(ONLY)

bench-tokenizers: tokenizer-driver reference-python ## Time tokenizers beside Hugging Face's
	$(REFERENCE_PYTHON) -m tests.tokenizers.bench $(TOKENIZER_DRIVER)

tokenizer-fixtures: reference-python ## Rewrite tests/fixtures/tokenizers
	$(REFERENCE_PYTHON) -m tests.tokenizers.make_fixtures
	$(REFERENCE_PYTHON) -m tests.tokenizers.make_folder_cases

tokenizer-driver:
	@.ci/setup build
	@$(SUBMAKE) $(TOKENIZER_DRIVER)

$(TOKENIZER_DRIVER): $(call objects,tests/tokenizers/driver.c tests/support/tokenizer_answer.c) \
    $(BUILD)/libattnd.a
	@echo "LD $@"
	@$(LINK) -o $@ $^ $(LIBS)
