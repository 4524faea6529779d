.PHONY: extremes

extremes: ## Push each size of a request to its extreme, and watch time and memory [ONLY=regex]
	@.ci/setup build test
	+@$(SUBMAKE) all
	$(PYTHON) -m tests.extremes.run $(BUILD)/attnd --only '$(value ONLY)'
