# Each target is a few scripts run in order; see docs/development.md.

DEMO ?= flood
export DEMO SUITE

.PHONY: help build demo test lint bench clean
.NOTPARALLEL:

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z]+:/ { printf "make %-6s %s\n", $$1, $$2 }' Makefile

build: ## Install what is missing and build build/fulmar
	@scripts/install build
	@scripts/build

demo: ## Build, then run a demo [DEMO=flood]
	@scripts/preflight
	@scripts/install build run demo
	@scripts/build
	@scripts/as-root build/fulmar demo "$$DEMO"

test: ## Run every lint and test, or only tests/NAME.bats [SUITE=NAME]
	@scripts/preflight
	@scripts/test $(if $(SUITE),"$$SUITE")

lint: ## Check the format and lints of the Rust, C, Move, Go, JavaScript and shell sources
	@scripts/install build lint
	@scripts/lint

bench: ## Measure Fulmar beside upstream SCION; writes build/bench.json
	@scripts/preflight
	@scripts/install build run bench
	@scripts/build
	@scripts/bench

clean: ## Remove build/ and target/
	rm -rf build target
