#!/bin/sh
# Runs a go build and shows that it is alive: a cold one is silent for minutes.
# Usage: with-progress.sh WHAT COMMAND...
set -u
what=$1
shift
echo "Building $what" >&2

parent=$$
(
	seconds=0
	while sleep 1 && kill -0 "$parent" 2>/dev/null; do
		seconds=$((seconds + 1))
		case $seconds in
		20) echo "  A first build compiles Kubernetes: about 12 minutes in all on 2 cores. Later ones take seconds." >&2 ;;
		*) [ $((seconds % 60)) -ne 0 ] || echo "  Still building $what ($((seconds / 60)) min)" >&2 ;;
		esac
	done
) >/dev/null &
ticker=$!
trap 'kill "$ticker" 2>/dev/null' EXIT
"$@"
