#!/bin/sh
# Builds the kubectl plugin's archives, their checksums and a krew manifest for them.
# Usage: LDFLAGS=... build-dist.sh DIR VERSION URL OS/ARCH...
set -eu
dir=$1 version=$2 url=$3
shift 3

sha256() { if command -v sha256sum >/dev/null; then sha256sum "$1"; else shasum -a 256 "$1"; fi | cut -d ' ' -f 1; }

rm -rf "$dir"
mkdir -p "$dir"
manifest=$dir/spreadpack.yaml
cat >"$manifest" <<YAML
apiVersion: krew.googlecontainertools.github.com/v1alpha2
kind: Plugin
metadata:
  name: spreadpack
spec:
  version: $version
  shortDescription: Explain, audit and simulate pod placement
  description: |
    Says why a pod is on its node or why it is Pending, how well workloads
    are spread over zones, and where new pods would land. Only "rebalance --apply" writes.
  caveats: |
    For shell completion, put a link to kubectl-spreadpack on your PATH, under
    the name kubectl_complete-spreadpack.
  platforms:
YAML

for platform; do
	os=${platform%/*} arch=${platform#*/}
	name=kubectl-spreadpack_${version}_${os}_$arch
	binary=kubectl-spreadpack$(GOOS=$os go env GOEXE)
	archive=$name.tar.gz
	if [ "$os" = windows ]; then archive=$name.zip; fi
	GOOS=$os GOARCH=$arch hack/with-progress.sh "the kubectl plugin for $platform" \
		go build -trimpath -ldflags "$LDFLAGS" -o "$dir/$name/$binary" ./cmd/kubectl-spreadpack
	cp LICENSE "$dir/$name/"
	go run ./hack/archive "$dir/$archive" "$dir/$name"
	rm -r "${dir:?}/$name"
	sum=$(sha256 "$dir/$archive")
	echo "$sum  $archive" >>"$dir/checksums.txt"
	cat >>"$manifest" <<YAML
    - selector:
        matchLabels: {os: $os, arch: $arch}
      uri: $url/$archive
      sha256: "$sum"
      bin: $binary
YAML
done
ls "$dir"
