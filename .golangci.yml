version: "2"
run:
  timeout: 45m
linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
    - forbidigo
    - gochecksumtype
    - gocritic
    - intrange
    - misspell
    - nilerr
    - noctx
    - nolintlint
    - revive
    - thelper
    - unconvert
    - unparam
    - usetesting
  settings:
    depguard:
      rules:
        # Imports point down only; docs/development.md draws the layers.
        placement:
          files: ["**/internal/placement/**", "**/internal/pluginargs/**", "**/internal/mark/**"]
          deny:
            - {pkg: k8s.io/kubernetes, desc: the formula knows nothing of the scheduler}
            - {pkg: k8s.io/kube-scheduler/framework, desc: the formula knows nothing of the scheduler}
            - {pkg: github.com/spreadpack/spreadpack/pkg, desc: imports point down only}
        plugin:
          files: ["**/pkg/**", "!$test"]
          deny:
            - {pkg: github.com/spreadpack/spreadpack/internal/config, desc: imports point down only}
            - {pkg: github.com/spreadpack/spreadpack/internal/startup, desc: imports point down only}
        scheduler:
          files: ["**/cmd/spreadpack-scheduler/**", "**/internal/startup/**", "**/internal/config/**", "**/internal/move/**", "**/internal/beacon/**", "**/pkg/**", "!$test"]
          deny:
            - {pkg: github.com/spreadpack/spreadpack/internal/cli, desc: the scheduler does not link the CLI}
            - {pkg: github.com/spreadpack/spreadpack/internal/dryrun, desc: the scheduler does not link the CLI}
            - {pkg: github.com/spreadpack/spreadpack/internal/manifest, desc: the scheduler does not link the CLI}
            - {pkg: github.com/spreadpack/spreadpack/internal/mover, desc: the scheduler does not link the CLI}
            - {pkg: github.com/spreadpack/spreadpack/internal/snapshot, desc: the scheduler does not link the CLI}
            - {pkg: github.com/spreadpack/spreadpack/internal/workload, desc: the scheduler does not link the CLI}
            - {pkg: github.com/spreadpack/spreadpack/internal/world, desc: the scheduler does not link the CLI}
        product:
          files: ["**/cmd/**", "**/pkg/**", "**/internal/**", "!**/test/**", "!**/internal/testing/**", "!$test"]
          deny:
            - {pkg: github.com/spreadpack/spreadpack/test, desc: the product links no test code}
            - {pkg: github.com/spreadpack/spreadpack/internal/testing, desc: the product links no test code}
            - {pkg: k8s.io/kubernetes/cmd/kube-apiserver, desc: the scheduler does not link the API server}
    forbidigo:
      forbid:
        - {pattern: '^time\.Sleep$', msg: wait for the condition instead}
    nolintlint:
      require-explanation: true
      require-specific: true
    thelper:
      test: {begin: false}
      benchmark: {begin: false}
      tb: {begin: false, name: false}
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/spreadpack/spreadpack]
