#!/bin/sh
# Builds the kubectl plugin's archives, and a krew manifest for them.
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
    are spread over zones, and where new pods would land. It only reads.
  platforms:
YAML

for platform; do
	os=${platform%/*} arch=${platform#*/}
	name=kubectl-spreadpack_${version}_${os}_$arch
	binary=kubectl-spreadpack$(GOOS=$os go env GOEXE)
	GOOS=$os GOARCH=$arch hack/with-progress.sh "the kubectl plugin for $platform" \
		go build -ldflags "$LDFLAGS" -o "$dir/$name/$binary" ./cmd/kubectl-spreadpack
	cp LICENSE "$dir/$name/"
	# Windows has had tar since Windows 10, and krew unpacks it everywhere.
	tar -czf "$dir/$name.tar.gz" -C "$dir/$name" "$binary" LICENSE
	rm -r "${dir:?}/$name"
	cat >>"$manifest" <<YAML
    - selector:
        matchLabels: {os: $os, arch: $arch}
      uri: $url/$name.tar.gz
      sha256: "$(sha256 "$dir/$name.tar.gz")"
      bin: $binary
YAML
done
ls "$dir"
