# `make dates-model`: the built-in model, from generated data. server/rules.mk compiles it in.

DATES := $(BUILD)/dates
# One decoder layer of two heads, so that all of the alignment is in two maps.
DATES_CONFIG := {"d_model": 48, "d_ff": 96, "heads": 2, "layers": 2, "decoder_layers": 1, \
    "norm": "pre"}

.PHONY: dates-model

dates-model: ## Train the built-in model `dates` again, check it, and put it in server/dates
	@.ci/setup build test && $(SUBMAKE) all
	$(PYTHON) -m tests.dates.corpus $(DATES)
	$(BUILD)/attnd train --source $(DATES)/train.written --target $(DATES)/train.iso \
	    --validation-source $(DATES)/validation.written --validation-target $(DATES)/validation.iso \
	    --config '$(DATES_CONFIG)' --vocab-size 600 --split-digits --steps 3000 --batch-tokens 1024 \
	    --learning-rate 0.0058 --warmup 300 --cooldown 0.3 --dropout 0 --label-smoothing 0.1 \
	    --min-count 2 --clip-norm 1 --validate-every 75 --checkpoint-every 75 --average 5 --seed 1 \
	    --threads 1 --out $(DATES)/model --overwrite
	DATES_MODEL=$(DATES)/model N_DATES=10000 ATTND=$(abspath $(BUILD)/attnd) \
	    $(PYTHON) -m pytest -q -s -p no:cacheprovider tests/http/test_dates.py
	cp $(DATES_FILES:%=$(DATES)/model/%) server/dates
	+@$(SUBMAKE) all
