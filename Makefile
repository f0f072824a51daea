# Tests mostly wait on the cluster, so more of them than there are cores run at once.
THREADS ?= 8

.PHONY: build test test-kubelet lint demo cluster bench dist

build:
	cargo build --locked --workspace --bins --examples

# `make test ONLY=recreate` runs the tests whose names contain that. Those that need outside data run if it is given.
test:
	cargo test --locked --workspace --no-fail-fast -- --test-threads=$(THREADS) $(if $(LIFECYCLE_TEST_DATA),--include-ignored) $(ONLY)

# These need real containers: the kubeconfig of a throwaway cluster, and a busybox image that it can pull.
test-kubelet:
	@: "$${LIFECYCLE_TEST_KUBECONFIG:?give the kubeconfig of a throwaway cluster}" "$${LIFECYCLE_TEST_BUSYBOX:?give a busybox image}"
	cargo test --locked --workspace --test plugins -- --test-threads=1 containers::$(ONLY)

lint:
	scripts/lint

demo cluster: build
	@"$${CARGO_TARGET_DIR:-target}/debug/examples/$@"

# `make bench ARGS=--help` shows how to choose rows, tools, round trips and repeats.
bench:
	cargo build --locked --release --workspace --bins --example bench
	@"$${CARGO_TARGET_DIR:-target}/release/examples/bench" $(ARGS)

# For this machine, or such as `make dist PLATFORMS="darwin-amd64 darwin-arm64"`.
dist:
	scripts/dist $(PLATFORMS)
