# Each target is a few scripts run in order; see docs/development.md.

DEMO ?= flood
export DEMO SUITE

.PHONY: help build dpdk demo test test-engines lint bench clean
.NOTPARALLEL:

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z-]+:/ { printf "make %-12s %s\n", $$1, $$2 }' Makefile

build: ## Install what is missing and build build/fulmar
	@scripts/install build
	@scripts/build

dpdk: build ## Also build build/libfulmar_dpdk.so, for --engine dpdk
	@scripts/install dpdk
	@scripts/build-dpdk

demo: ## Build, then run a demo [DEMO=flood]
	@scripts/preflight
	@scripts/install build run demo
	@scripts/build
	@scripts/as-root build/fulmar demo "$$DEMO"

test: ## Run every lint and test, or only tests/NAME.bats [SUITE=NAME]
	@scripts/preflight
	@scripts/test $(if $(SUITE),"$$SUITE")

test-engines: ## Test the afxdp and dpdk engines, or only one [ENGINE=afxdp]
	@scripts/preflight
	@scripts/test-engines $(ENGINE)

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
