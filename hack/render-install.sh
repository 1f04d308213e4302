#!/bin/sh
# Prints manifests/install.yaml. Usage: render-install.sh HELM
set -eu
cat <<'YAML'
# Generated from charts/spreadpack by "make manifests". Do not edit.
apiVersion: v1
kind: Namespace
metadata:
  name: spreadpack-system
  labels:
    pod-security.kubernetes.io/enforce: restricted
YAML
"$1" template spreadpack manifests/charts/spreadpack --namespace spreadpack-system --kube-version 1.34.0
