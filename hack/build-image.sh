#!/bin/sh
# Builds the image around a compiled binary. Usage: build-image.sh IMAGE ARCH DIR [BUILDER]
set -eu
image=$1 arch=$2 context=$3 builder=${4:-}

if [ -z "$builder" ]; then
	# "info" also tells a client with no engine behind it from one that works.
	for candidate in docker podman buildah; do
		if "$candidate" info >/dev/null 2>&1; then
			builder=$candidate
			break
		fi
	done
fi
if [ -z "$builder" ]; then
	echo "None of docker, podman and buildah works here: install or start one." >&2
	exit 1
fi
exec "$builder" build --platform "linux/$arch" --file cmd/spreadpack-scheduler/Dockerfile --tag "$image" "$context"
