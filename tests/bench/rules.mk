# `make bench`: attnd against its peers. It shares the environment of tests/parity/rules.mk.

.PHONY: bench

bench: reference-python ## Time attnd against its peers: make bench [PARTS='json tiny'] [QUICK=1]
	@.ci/setup build bench
	@$(SUBMAKE) all $(BUILD)/fma_peak
	@ATTND=$(abspath $(BUILD)/attnd) \
	    $(REFERENCE_PYTHON) -m tests.bench.run $(if $(QUICK),--quick) $(PARTS)
	@$(if $(PARTS)$(QUICK),:,echo && $(MAKE) --no-print-directory bench-tokenizers)
