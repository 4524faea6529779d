# Checks the viewer: its types and style, and its behaviour in Chromium and Firefox.

BROWSER_TOOLS := tests/browser/node_modules
WEB_STYLE = $(BROWSER_TOOLS)/.bin/prettier --print-width 100 --log-level warn \
    server/web 'tests/browser/*.js'
NODE_TEST = ATTND=$(abspath $(BUILD)/attnd) node --test --test-reporter spec
LINT_TARGETS += lint-web

.PHONY: lint-web format-web browser-ready
.PHONY: test-browser test-browser-long test-browser-firefox test-browser-real

$(BROWSER_TOOLS)/.package-lock.json: tests/browser/package-lock.json
	@command -v npm >/dev/null || .ci/setup node
	cd tests/browser && npm ci --ignore-scripts --no-audit --no-fund

lint-web: $(BROWSER_TOOLS)/.package-lock.json ## Check the viewer with tsc, ESLint and Prettier
	$(BROWSER_TOOLS)/.bin/tsc --project tests/browser
	$(BROWSER_TOOLS)/.bin/eslint --config tests/browser/eslint.config.js server/web tests/browser
	$(WEB_STYLE) --check

format-web: $(BROWSER_TOOLS)/.package-lock.json ## Rewrite the viewer in the project's format
	$(WEB_STYLE) --write

browser-ready: $(BROWSER_TOOLS)/.package-lock.json
	@.ci/setup build $(if $(CHROMIUM),,browser)
	@$(SUBMAKE) all

test-browser: browser-ready ## Test the viewer in Chromium: make test-browser [CHROMIUM=path]
	$(NODE_TEST) --test-concurrency $(JOBS) \
	    $(filter-out %/real.test.js %/firefox.test.js,$(wildcard tests/browser/*.test.js))

test-browser-long: browser-ready ## Act at random for longer, and try every view on every fixture [SEED=n]
	LONG=1 $(NODE_TEST) --test-concurrency $(JOBS) tests/browser/random.test.js \
	    tests/browser/families.test.js

test-browser-firefox: $(BROWSER_TOOLS)/.package-lock.json ## Use each view in Firefox [FIREFOX=path]
	@.ci/setup build $(if $(FIREFOX),,firefox)
	@$(SUBMAKE) all
	$(NODE_TEST) tests/browser/firefox.test.js

test-browser-real: browser-ready ## Try the viewer on BERT, GPT-2 and T5, and take screenshots
	SCREENSHOTS=$(abspath $(BUILD)/screenshots) $(NODE_TEST) tests/browser/real.test.js
