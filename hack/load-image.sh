#!/bin/sh
# Hands an image archive to a container tool, if one works. Usage: load-image.sh FILE [TOOL]
set -eu
archive=$1 tool=${2:-}

if [ -z "$tool" ]; then
	# "info" also tells a client with no engine behind it from one that works.
	for candidate in docker podman buildah; do
		if "$candidate" info >/dev/null 2>&1; then
			tool=$candidate
			break
		fi
	done
fi
case $tool in
"" | none) ;;
*buildah) exec "$tool" pull "docker-archive:$archive" ;;
*) exec "$tool" load --input "$archive" ;;
esac
