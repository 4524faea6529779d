# `make bench`: attnd against its peers. It shares the environment of tests/parity/rules.mk.

LLAMA_CPP_VERSION := 0.3.38
LLAMA_CPP := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/attnd/llama.cpp-$(LLAMA_CPP_VERSION)

.PHONY: bench

bench: reference-python ## Time attnd against its peers: make bench [PARTS='json tiny'] [QUICK=1]
	@.ci/setup build bench
	@$(SUBMAKE) all
	@$(if $(filter generation accuracy,$(or $(PARTS),generation)),tests/bench/llama_cpp.sh \
	    '$(LLAMA_CPP)' $(LLAMA_CPP_VERSION) '$(REFERENCE_PYTHON)' $(JOBS))
	@ATTND=$(abspath $(BUILD)/attnd) LLAMA_CPP='$(LLAMA_CPP)' \
	    $(REFERENCE_PYTHON) -m tests.bench.run $(if $(QUICK),--quick) $(PARTS)
	@$(if $(PARTS)$(QUICK),:,echo && $(MAKE) --no-print-directory bench-tokenizers)
