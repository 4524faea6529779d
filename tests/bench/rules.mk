# `make bench`: attnd against its peers. It shares the environment of tests/parity/rules.mk.

LLAMA_VERSION := 9222
LLAMA = $(ATTND_CACHE)/llama.cpp-$(LLAMA_VERSION)

.PHONY: bench llama-cpp

bench: reference-python ## Time attnd against its peers: make bench [PARTS='json tiny'] [QUICK=1]
	@.ci/setup build bench
	@$(SUBMAKE) all $(BUILD)/fma_peak $(if $(filter decoding,$(or $(PARTS),decoding)),llama-cpp)
	@PATH="$$PATH:$(LLAMA)/bin" ATTND=$(abspath $(BUILD)/attnd) \
	    $(REFERENCE_PYTHON) -m tests.bench.run $(if $(QUICK),--quick) $(PARTS)
	@$(if $(PARTS)$(QUICK),:,echo && $(MAKE) --no-print-directory bench-tokenizers)

# A llama-server on PATH is used as it is. With neither that nor micromamba, its row is left out.
llama-cpp:
	@command -v llama-server >/dev/null || test -x '$(LLAMA)/bin/llama-server' || \
	    ! command -v micromamba >/dev/null || micromamba create --quiet --yes --prefix '$(LLAMA)' \
	    --override-channels --channel conda-forge 'llama.cpp=$(LLAMA_VERSION)=cpu*'
