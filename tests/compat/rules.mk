# `make compat`: this build against that of another commit, which is built once and kept.

RELEASE := 8be2f90afd1246dab27900bbd1f1cf0eb377a9c0
BASE ?= $(RELEASE)

.PHONY: compat compat-promises

compat: ## Compare with another commit's build, bit for bit: make compat [BASE=commit] [ONLY=regex]
compat-promises: ## The same, but allow additions, rewording and rounding
compat compat-promises:
	+@commit=$$(git rev-parse --verify '$(BASE)^{commit}') && base=$(BUILD)/compat/$$commit && \
	    $(SUBMAKE) -s all $$base/build/attnd && \
	    $(PYTHON) -m tests.compat.run $(if $(filter compat,$@),--exact) --only '$(value ONLY)' \
	    $$base $(BUILD)/attnd

$(BUILD)/compat/%/build/attnd:
	@echo "BUILD $*"
	@mkdir -p $(BUILD)/compat/$* && git archive $* | tar -x -C $(BUILD)/compat/$*
	+@$(SUBMAKE) -C $(BUILD)/compat/$* BUILD=build all >/dev/null
