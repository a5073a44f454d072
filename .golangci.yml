version: "2"

run:
  allow-parallel-runners: true

linters:
  default: standard # errcheck, govet, ineffassign, staticcheck, unused
  enable:
    - depguard
    - errorlint
    - misspell
    - nolintlint
    - unconvert
  exclusions:
    generated: strict
    presets:
      - std-error-handling
  settings:
    # The import directions of docs/architecture.md.
    depguard:
      rules:
        layout:
          files: ["**/layout/**", "!$test"]
          deny:
            - pkg: github.com/pfs/pfs
        striping:
          files: ["**/striping/**", "!$test"]
          list-mode: strict
          allow: [$gostd, github.com/pfs/pfs/layout]
        shared:
          files: ["${base-path}/internal/**", "!${base-path}/internal/engine/**", "!${base-path}/internal/recovery/**", "!$test"]
          deny:
            - pkg: github.com/pfs/pfs/internal/engine
        below-the-front-ends:
          files: ["${base-path}/internal/**", "${base-path}/fuse/**", "${base-path}/server/**", "!$test"]
          deny:
            - pkg: github.com/pfs/pfs/client
        clients:
          files: ["${base-path}/internal/**", "${base-path}/fuse/**", "${base-path}/client/**", "!${base-path}/internal/testenv/**", "!$test"]
          deny:
            - pkg: github.com/pfs/pfs/server
            - pkg: github.com/cockroachdb/pebble
            - pkg: github.com/jackc/pgx
        prometheus:
          files: ["${base-path}/internal/**", "${base-path}/client/**", "!${base-path}/internal/metrics/**"]
          deny:
            - pkg: github.com/prometheus
            - pkg: github.com/pfs/pfs/internal/metrics
        servers:
          files: ["${base-path}/server/**", "!$test"]
          deny:
            - pkg: github.com/pfs/pfs/internal/engine
        go-fuse:
          files: ["!${base-path}/fuse/**", "!${base-path}/cmd/**", "!${base-path}/test/**"]
          deny:
            - pkg: github.com/hanwen/go-fuse
            - pkg: github.com/pfs/pfs/fuse
        cobra:
          files: ["!${base-path}/cmd/**"]
          deny:
            - pkg: github.com/spf13/cobra

formatters:
  enable:
    - gofmt
