# Every target compiles with the same settings, because each other set would be
# another cold build of Kubernetes.
export CGO_ENABLED := 0

VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null)
IMAGE   ?= localhost/spreadpack-scheduler:dev
ARCH    ?= $(shell go env GOARCH)
SIZE    ?= 500
BENCH   ?= Throughput|Upstream

PLATFORMS    ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64
# krew wants a semantic version, and the address where the archives will be.
DIST_VERSION ?= $(or $(filter v%,$(VERSION)),v0.0.0-dev)
DIST_URL     ?= https://downloads.example.com/spreadpack/$(DIST_VERSION)

REFERENCE  := flags metrics chart-values
CHART      := manifests/charts/spreadpack
KUBERNETES := $(shell awk '$$1 == "k8s.io/kubernetes" {print $$2}' go.mod)
LDFLAGS    := -X k8s.io/component-base/version.gitVersion=$(KUBERNETES)
OUR_LDFLAGS := $(LDFLAGS) -X github.com/spreadpack/spreadpack/internal/scheduler/config.stamp=$(VERSION)
BUILD      := hack/with-progress.sh
IMAGE_DIRS  = $(foreach arch,$(ARCH),$(arch)=_output/image-$(arch))
MAKE_IMAGE  = bin/image -name '$(IMAGE)' -version '$(VERSION)' -revision '$(shell git rev-parse HEAD 2>/dev/null)' -source '$(SOURCE_URL)'
# go test would vet every package that a test imports, and "make vet" makes the same checks.
GO_TEST    := go test -vet=off
# Karpenter listens on all addresses, so it runs where loopback is the only one.
ISOLATED    = $(SUDO) unshare --net sh -c 'ip link set lo up && exec "$$@"' sh
PERF        = bin/perf.test -test.run=^$$ -size=$(SIZE) $(BENCH_FLAGS)

.DEFAULT_GOAL := help
.NOTPARALLEL:

.PHONY: help
help: ## List the targets
	@awk -F ':.*## ' '/^[a-z0-9.-]+:.*## / {printf "  %-16s %s\n", $$1, $$2}' $(MAKEFILE_LIST)

.PHONY: build
build: ## Build the scheduler, the rebalancer and the kubectl plugin into bin
	@$(BUILD) "SpreadPack" go build -ldflags '$(OUR_LDFLAGS)' -o bin/ ./cmd/...
	@ln -sf kubectl-spreadpack bin/kubectl_complete-spreadpack

.PHONY: control-plane
control-plane:
	@$(BUILD) "the sandbox's control plane" go build -ldflags '-s -w $(LDFLAGS)' -o bin/ ./test/control-plane

.PHONY: demo sandbox
demo: build control-plane ## Show a platform scattered, rebalanced, and healed after an outage
sandbox: build control-plane ## Run a local cluster with SpreadPack until Ctrl-C
demo sandbox:
	@$(BUILD) "the sandbox" go build -o bin/ ./test/sandbox
	@bin/sandbox $@

.PHONY: test test-unit test-integration test-binaries
test: test-unit test-integration ## Run the unit and integration tests
test-unit: ## Run the tests that need no control plane
	$(GO_TEST) ./internal/... ./pkg/... ./test/compare/ ./test/docs/ ./test/faults/
test-integration: test-binaries ## Run the tests on a real control plane
	$(GO_TEST) -count=1 -timeout=40m ./test/integration/ $(TEST_FLAGS)
test-binaries: build control-plane image-tool bin/helm

.PHONY: test-race
test-race: ## Run the scheduler's unit tests with the race detector (needs a C compiler)
	CGO_ENABLED=1 $(GO_TEST) -race ./internal/placement/... ./internal/scheduler/booking ./internal/scheduler/refusal ./pkg/...

.PHONY: test-real
test-real: test-binaries _output/kubernetes-1.34.3 ## Test on real kubelets (needs Linux, root or SUDO=sudo, containerd and micromamba)
	@go build -o bin/real-app ./test/real/app
	@go build -ldflags '-s -w' -o bin/real-member ./test/real/member
	@$(BUILD) "the tests on real kubelets" $(GO_TEST) -c -o bin/real.test ./test/real
	cd test/real && $(SUDO) ../../bin/real.test -test.v -test.timeout=30m -kubernetes-dir=$(CURDIR)/_output/kubernetes-1.34.3/bin $(TEST_FLAGS)

.PHONY: test-karpenter karpenter-tests
test-karpenter: karpenter-tests ## Test under the real Karpenter (needs Linux, root or SUDO=sudo, and iproute2)
	cd test/karpenter && $(ISOLATED) ../../bin/karpenter.test -test.v -test.parallel=4 -test.timeout=30m -isolated $(TEST_FLAGS)
karpenter-tests: test-binaries bin/karpenter
	@$(GO_TEST) -c -o bin/karpenter.test ./test/karpenter

.PHONY: test-1.34
test-1.34: test-binaries _output/kubernetes-1.34.3 ## Test against the real Kubernetes 1.34.3 (needs micromamba)
	$(GO_TEST) -count=1 -v -run '^Test(KubernetesVersions|NamespaceOptIn)$$' ./test/integration/ -kubernetes-dir=$(CURDIR)/_output/kubernetes-1.34.3/bin
_output/kubernetes-1.34.3:
	@command -v micromamba >/dev/null || { echo "The binaries of Kubernetes come from conda-forge. Install micromamba, or put them in $@/bin." >&2; exit 1; }
	micromamba create --quiet --yes --prefix $(CURDIR)/$@ --override-channels --channel conda-forge kubernetes-server=1.34.3

.PHONY: test-alerts
test-alerts: ## Check the alerting rules (needs promtool)
	promtool check rules $(CHART)/files/*alerts.yaml
	promtool test rules test/alerts/*_test.yaml

.PHONY: bench bench-decision perf-binary
bench: bin/etcd perf-binary ## Measure pods/s with scheduler_perf; SIZE is quick, 500 or 5000, and BENCH may be Throughput or Upstream
	@PATH="$(CURDIR)/bin:$$PATH" $(PERF) -test.bench='$(BENCH)' -test.benchtime=1x -output=_output/bench
bench-decision: perf-binary ## Time single decisions with no API server; SIZE=quick only tries it
	@$(PERF) -test.bench=Decision -test.benchtime=$(if $(filter quick,$(SIZE)),10x,500ms)
perf-binary:
	@$(BUILD) "the benchmarks" $(GO_TEST) -c -o bin/perf.test ./test/perf

.PHONY: compare
WANTS_DESCHEDULER = $(if $(findstring -arms,$(COMPARE_FLAGS)),$(findstring descheduler,$(COMPARE_FLAGS)),all)
compare: build control-plane $(if $(WANTS_DESCHEDULER),bin/descheduler) ## Compare with stock Kubernetes over a platform's life
	@$(BUILD) "the comparison" go build -o bin/ ./test/compare
	@bin/compare $(COMPARE_FLAGS)

.PHONY: compare-karpenter
compare-karpenter: test-binaries bin/karpenter ## Compare under the real Karpenter (needs what test-karpenter does)
	@$(BUILD) "the comparison" go build -o bin/ ./test/compare
	@$(ISOLATED) bin/compare -karpenter -seeds=1 $(COMPARE_FLAGS)

.PHONY: image push image-tool image-files
image: image-files ## Build the image IMAGE for ARCH as an archive, and load it if docker, podman or buildah works
	@$(MAKE_IMAGE) -archive _output/image.tar $(IMAGE_DIRS)
	@hack/load-image.sh _output/image.tar $(BUILDER)
push: image-files ## Send the image IMAGE to its registry; ARCH may be several, as in "amd64 arm64"
	@$(MAKE_IMAGE) -push $(IMAGE_DIRS)
image-files: image-tool
	@for arch in $(ARCH); do \
		GOOS=linux GOARCH=$$arch $(BUILD) "SpreadPack for linux/$$arch" go build -trimpath -buildvcs=false -ldflags '-s -w $(OUR_LDFLAGS)' \
			-o _output/image-$$arch/ ./cmd/spreadpack-scheduler ./cmd/spreadpack-rebalancer && cp LICENSE _output/image-$$arch/ || exit; \
	done
image-tool:
	@go build -o bin/ ./hack/image

.PHONY: dist
dist: ## Build the kubectl plugin's archives and krew manifest into _output/dist
	@LDFLAGS='-s -w $(OUR_LDFLAGS)' hack/build-dist.sh _output/dist $(DIST_VERSION) $(DIST_URL) $(PLATFORMS)

.PHONY: release-check
release-check: ## Try what CI leaves out: the benchmarks, this machine's archive, and the comparison
	$(MAKE) bench bench-decision SIZE=quick BENCH_FLAGS=-all-scenarios
	$(MAKE) dist PLATFORMS=$(shell go env GOOS)/$(shell go env GOARCH)
	$(MAKE) compare COMPARE_FLAGS='-seeds=1 -deployments=3 -rollouts=1 -arms=hard-spread,rebalanced'

.PHONY: bench-cli
bench-cli: ## Time the kubectl plugin on large snapshots
	$(GO_TEST) -run='^$$' -bench=. -benchtime=1x -timeout=30m ./internal/cli

.PHONY: bench-footprint
bench-footprint: test-binaries ## Measure the memory and CPU of the scheduler and the rebalancer in the sandbox
	$(GO_TEST) -run='^$$' -bench='Footprint|AtRest' -benchtime=1x -timeout=40m ./test/integration/

.PHONY: bench-drain
bench-drain: test-binaries ## Time the drain of a node with 100 pods in the sandbox
	$(GO_TEST) -run='^$$' -bench=DrainOfAFullNode -benchtime=1x ./test/integration/

.PHONY: bench-plan
bench-plan: ## Time a rebalancing plan and an assessment on large clusters
	$(GO_TEST) -run='^$$' -bench=. -benchtime=1x -timeout=30m -p=1 ./internal/rebalance/plan ./internal/cli/assess

.PHONY: bench-packing
bench-packing: ## Pack the public instances in the folder DATA
	$(GO_TEST) -run='^$$' -bench='VectorPacking|ByteDance' -benchtime=1x ./internal/rebalance/plan -public-data='$(abspath $(DATA))'

.PHONY: manifests
manifests: bin/helm ## Regenerate the chart's profiles and manifests/install.yaml
	cp internal/scheduler/config/profiles.yaml $(CHART)/files/profiles.yaml
	hack/render-install.sh bin/helm > manifests/install.yaml

.PHONY: docs reference-tool
docs: reference-tool ## Regenerate the manual's reference for flags, metrics and chart values
	for page in $(REFERENCE); do bin/reference $$page > docs/reference/$$page.md || exit; done
reference-tool: build
	@go build -o bin/ ./hack/reference

.PHONY: verify
verify: bin/helm reference-tool ## Check that generated files and go.mod are current; changes nothing
	diff -u $(CHART)/files/profiles.yaml internal/scheduler/config/profiles.yaml
	hack/render-install.sh bin/helm | diff -u manifests/install.yaml -
	for page in $(REFERENCE); do bin/reference $$page | diff -u docs/reference/$$page.md - || exit; done
	bin/helm lint --strict --kube-version $(KUBERNETES) $(CHART) --set rebalancer.enabled=true
	go mod tidy -diff
	go list -m all > /dev/null

.PHONY: vet lint
vet: ## Run go vet
	go vet ./...
lint: bin/golangci-lint ## Run golangci-lint
	bin/golangci-lint run ./...

.PHONY: clean
clean: ## Remove all build output
	rm -rf bin _output

# Tools have module files of their own, so that they pin nothing in ours.
bin/helm: hack/tools/helm/go.mod
	@$(BUILD) "Helm" go build -C $(<D) -o $(CURDIR)/$@ helm.sh/helm/v4/cmd/helm && touch $@
bin/golangci-lint: hack/tools/lint/go.mod
	@$(BUILD) "golangci-lint" go build -C $(<D) -o $(CURDIR)/$@ github.com/golangci/golangci-lint/v2/cmd/golangci-lint && touch $@
bin/descheduler: hack/tools/descheduler/go.mod
	@$(BUILD) "the descheduler" go build -C $(<D) -o $(CURDIR)/$@ sigs.k8s.io/descheduler/cmd/descheduler && touch $@
bin/karpenter: hack/tools/karpenter/go.mod
	@$(BUILD) "Karpenter" go build -C $(<D) -o $(CURDIR)/$@ sigs.k8s.io/karpenter/kwok
	@source=$$(go list -C $(<D) -m -f '{{.Dir}}' sigs.k8s.io/karpenter) && mkdir -p $@-crds && \
		install -m 644 "$$source"/pkg/apis/crds/*.yaml "$$source"/kwok/apis/crds/*.yaml $@-crds && touch $@
bin/etcd: go.mod
	@$(BUILD) "etcd" go build -o $@ go.etcd.io/etcd/server/v3 && touch $@
