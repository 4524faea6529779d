# Tests of what docker/ and the Dockerfile ship.

IMAGE ?= localhost/attnd:test
VALIDATORS := $(BUILD)/validators
PROMTOOL ?= $(or $(shell command -v promtool),$(BUILD)/prometheus/usr/bin/promtool)
DEPLOY_PYTEST := $(PYTHON) -m pytest -q -s -p no:cacheprovider

.PHONY: image-test proxy-test manifest-test metrics-test

image-test: ## Build the image with Docker or buildah and use it: [BASE=image|debootstrap]
	@.ci/setup test
	engine=$$(docker/build.sh '$(IMAGE)' '$(BASE)') && \
	    ENGINE=$$engine IMAGE='$(IMAGE)' $(DEPLOY_PYTEST) tests/deploy/test_image.py

proxy-test: ## Restart and kill replicas under load, behind nginx
	@.ci/setup build test proxy
	@$(SUBMAKE) all
	ATTND=$(abspath $(BUILD)/attnd) $(DEPLOY_PYTEST) tests/deploy/test_proxy.py

manifest-test: $(VALIDATORS)/ready ## Check the compose file, the manifests and the build context
	@.ci/setup build test
	$(DEPLOY_PYTEST) tests/deploy/test_context.py
	$(VALIDATORS)/bin/check-jsonschema --builtin-schema vendor.compose-spec docker/compose.yaml
	for version in 1.25 1.37; do \
	    $(VALIDATORS)/bin/kubernetes-validate --strict -k $$version docker/kubernetes/*.yaml \
	        || exit; \
	done

metrics-test: ## Check /metrics with Prometheus's promtool
	@.ci/setup build test
	+@$(SUBMAKE) all $(PROMTOOL)
	ATTND=$(abspath $(BUILD)/attnd) PROMTOOL=$(abspath $(PROMTOOL)) \
	    $(DEPLOY_PYTEST) tests/deploy/test_metrics.py

# Unpacked, not installed: older releases have it only in a package that starts a Prometheus server.
$(BUILD)/prometheus/usr/bin/promtool:
	rm -rf $(BUILD)/prometheus && mkdir -p $(BUILD)/prometheus
	cd $(BUILD)/prometheus && (apt-get -qq download promtool 2>/dev/null || \
	    apt-get -qq download prometheus) && \
	    dpkg-deb --fsys-tarfile *.deb | tar -x ./usr/bin/promtool && rm *.deb

$(VALIDATORS)/ready: docker/validators.txt
	@.ci/setup manifests
	$(PYTHON) -m venv $(VALIDATORS) && $(VALIDATORS)/bin/pip install --quiet -r $< && touch $@
