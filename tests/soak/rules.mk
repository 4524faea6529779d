# `make soak`: a server on loopback under too much load, and under mixed load for a long time.

SOAK_SECONDS ?= 600

.PHONY: soak

soak: ## Overload a server tenfold, then watch its memory for ten minutes [SOAK_SECONDS=600]
	@.ci/setup build test
	+@$(SUBMAKE) all
	ATTND=$(abspath $(BUILD)/attnd) SOAK_SECONDS=$(SOAK_SECONDS) \
	    $(PYTHON) -m pytest -q -s -p no:cacheprovider tests/soak
