# `make multi30k`: an hour of training, scored by BLEU. It uses tests/parity/rules.mk's Python.

SCORER := $(BUILD)/scorer
RECIPE ?= --minutes 60 --threads 1 --vocab-size 6000 \
    --config '{"layers":4,"d_model":128,"heads":4,"d_ff":256}' --batch-tokens 1500 \
    --learning-rate 0.004 --warmup 700 --cooldown 0.4 --dropout 0.2 --weight-decay 0.05

.PHONY: multi30k

multi30k: reference-python $(SCORER)/ready ## Train and score a translator: make multi30k DATA=folder
	@test -d '$(DATA)' || { echo "Name the folder of Multi30k: make multi30k DATA=folder"; exit 1; }
	@.ci/setup build && $(SUBMAKE) all
	ATTND=$(abspath $(BUILD)/attnd) PYTHONPATH=$(SCORER) $(REFERENCE_PYTHON) \
	    -m tests.translation.multi30k '$(DATA)' $(BUILD)/multi30k $(RECIPE)

$(SCORER)/ready: tests/translation/requirements.txt | reference-python
	$(REFERENCE_PYTHON) -m pip install --quiet --upgrade --root-user-action ignore \
	    --target $(SCORER) --requirement $< && touch $@
