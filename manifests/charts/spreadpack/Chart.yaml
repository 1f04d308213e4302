apiVersion: v2
name: spreadpack
description: A second kube-scheduler that spreads replicas over zones and pools, and packs tenants onto few nodes
type: application
version: 0.1.0
appVersion: dev
kubeVersion: ">=1.34.0-0"
keywords: [scheduler, topology, bin-packing]
