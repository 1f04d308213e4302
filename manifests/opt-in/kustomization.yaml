# A kustomize component that opts every workload in to SpreadPack. A patch cannot look
# at what it replaces, so label any that must keep its scheduler (spreadpack-even too),
# and any Rollout with a workloadRef, spreadpack.io/opt-out: "true".
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target:
      group: apps|batch|argoproj\.io
      kind: Deployment|StatefulSet|Job|Rollout
      labelSelector: spreadpack.io/opt-out!=true,app.kubernetes.io/name!=spreadpack
    patch: |-
      - {op: add, path: /spec/template/spec/schedulerName, value: spreadpack}
  - target:
      group: batch
      kind: CronJob
      labelSelector: spreadpack.io/opt-out!=true
    patch: |-
      - {op: add, path: /spec/jobTemplate/spec/template/spec/schedulerName, value: spreadpack}
  - target:
      version: v1
      kind: Pod
      labelSelector: spreadpack.io/opt-out!=true
    patch: |-
      - {op: add, path: /spec/schedulerName, value: spreadpack}
