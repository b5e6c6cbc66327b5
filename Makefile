# Each target is a few scripts run in order; see docs/development.md.

DEMO ?= flood
export DEMO SUITE

.PHONY: help build dpdk install uninstall deb demo test test-engines test-pitfalls test-kernel test-kernel-runner test-package test-vms test-arm64 lint fuzz bench soak clean
.NOTPARALLEL:

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:/ { printf "make %-12s %s\n", $$1, $$2 }' Makefile

build: ## Install what is missing and build build/fulmar
	@scripts/install build
	@scripts/build

dpdk: build ## Also build build/libfulmar_dpdk.so, for --engine dpdk
	@scripts/install dpdk
	@scripts/build-dpdk

install: ## Install what make build left, with units and man pages [PREFIX=/usr/local] [DESTDIR=]
	@scripts/install-files install

uninstall: ## Remove what make install put there [PREFIX=/usr/local] [DESTDIR=]
	@scripts/install-files uninstall

deb: build ## Also build build/fulmar_VERSION_ARCH.deb
	@scripts/install deb
	@scripts/deb

demo: ## Build, then run a demo [DEMO=flood]
	@scripts/preflight
	@scripts/install build run demo
	@scripts/build
	@scripts/as-root build/fulmar demo "$$DEMO"

test: ## Run every lint and test, or only tests/NAME.bats [SUITE=NAME]
	@scripts/preflight
	@scripts/test $(if $(SUITE),"$$SUITE")

test-pitfalls: ## Stage clock steps, virtio NICs and what Linux 6.1 lacks, in guests
	@scripts/preflight
	@scripts/test-pitfalls

test-engines: ## Test the afxdp and dpdk engines, or only one [ENGINE=afxdp]
	@scripts/preflight
	@scripts/test-engines $(ENGINE)

test-kernel: ## Boot KERNEL=6.1, 6.12, an image or a tree, and run the tests that concern it [SUITE=] [FILTER=]
	@scripts/install build run kernel
	@scripts/build
	@scripts/test-kernel $(if $(FILTER),--filter "$$FILTER") $(OPTIONS) "$$KERNEL" $(SUITE)

test-kernel-runner: ## Test how test-kernel tells warnings, hangs and set-up failures apart
	@scripts/install build run kernel
	@scripts/build
	@scripts/as-root bats tests/kernel-runner

test-package: ## Install, run, upgrade and purge the package in a Debian guest
	@scripts/preflight
	@scripts/test-package

test-vms: deb ## Run the demos across QEMU guests, provisioned as Vagrant would
	@scripts/test-vms

test-arm64: ## Cross-build for arm64, and test the pipeline under qemu-user
	@scripts/test-arm64

lint: ## Check the format and lints of the Rust, C, Move, Go, JavaScript and shell sources
	@scripts/install build lint
	@scripts/lint

fuzz: ## Fuzz the C pipeline under sanitizers, and the parsers [TARGET=pipeline] [FUZZ_SECONDS=600]
	@scripts/install build fuzz
	@scripts/fuzz $(TARGET)

bench: ## Measure Fulmar beside upstream SCION; writes build/bench.json
	@scripts/preflight
	@scripts/install build run bench
	@scripts/build
	@scripts/bench

soak: ## Run every system in one lab under floods and seeded faults [MINUTES=30] [SEED=1]
	@scripts/preflight
	@scripts/install build run test
	@scripts/build
	@scripts/soak

clean: ## Remove build/ and target/
	rm -rf build target
