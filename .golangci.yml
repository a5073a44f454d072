version: "2"

run:
  allow-parallel-runners: true

linters:
  default: standard # errcheck, ineffassign, staticcheck, unused
  disable:
    - govet # .ci/run calls go vet itself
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
          files: ["${base-path}/internal/**", "!${base-path}/internal/engine/**", "!$test"]
          deny:
            - pkg: github.com/pfs/pfs/internal/engine
        # The parts of the engine, and their tests, import only what internal/engine/doc.go says.
        engine-base:
          files: ["${base-path}/internal/engine/{monitor,extent,icache,names,openfiles,verifier}/**"]
          deny:
            - pkg: github.com/pfs/pfs/internal/engine
        engine-below-session:
          files: ["${base-path}/internal/engine/{session,readahead,quota,atimes,setid,stall,topology}/**"]
          list-mode: lax
          allow: [github.com/pfs/pfs/internal/engine/monitor, github.com/pfs/pfs/internal/engine/extent]
          deny:
            - pkg: github.com/pfs/pfs/internal/engine
        engine-above-session:
          files: ["${base-path}/internal/engine/{leases,filelocks,writebehind,intents}/**", "!**/leasestest/*"]
          list-mode: lax
          allow: [github.com/pfs/pfs/internal/engine/monitor, github.com/pfs/pfs/internal/engine/extent, github.com/pfs/pfs/internal/engine/session]
          deny:
            - pkg: github.com/pfs/pfs/internal/engine
        engine-delegate:
          files: ["${base-path}/internal/engine/delegate/**"]
          list-mode: lax
          allow:
            - github.com/pfs/pfs/internal/engine/monitor
            - github.com/pfs/pfs/internal/engine/session
            - github.com/pfs/pfs/internal/engine/leases
            - github.com/pfs/pfs/internal/engine/names
            - github.com/pfs/pfs/internal/engine/intents
          deny:
            - pkg: github.com/pfs/pfs/internal/engine
        engine-entries:
          files: ["${base-path}/internal/engine/entries/**"]
          list-mode: lax
          allow:
            - github.com/pfs/pfs/internal/engine/monitor
            - github.com/pfs/pfs/internal/engine/leases
            - github.com/pfs/pfs/internal/engine/icache
            - github.com/pfs/pfs/internal/engine/names
          deny:
            - pkg: github.com/pfs/pfs/internal/engine
        engine-commits:
          files: ["${base-path}/internal/engine/commits/**"]
          list-mode: lax
          allow:
            - github.com/pfs/pfs/internal/engine/monitor
            - github.com/pfs/pfs/internal/engine/session
            - github.com/pfs/pfs/internal/engine/leases
            - github.com/pfs/pfs/internal/engine/icache
            - github.com/pfs/pfs/internal/engine/intents
            - github.com/pfs/pfs/internal/engine/verifier
          deny:
            - pkg: github.com/pfs/pfs/internal/engine
        engine-background:
          files: ["${base-path}/internal/engine/{sweep,kernelsize}/**"]
          list-mode: lax
          allow:
            - github.com/pfs/pfs/internal/engine/monitor
            - github.com/pfs/pfs/internal/engine/session
            - github.com/pfs/pfs/internal/engine/leases
            - github.com/pfs/pfs/internal/engine/icache
          deny:
            - pkg: github.com/pfs/pfs/internal/engine
        engine-layouts:
          files: ["${base-path}/internal/engine/layouts/**"]
          list-mode: lax
          allow:
            - github.com/pfs/pfs/internal/engine/monitor
            - github.com/pfs/pfs/internal/engine/topology
            - github.com/pfs/pfs/internal/engine/data
            - github.com/pfs/pfs/internal/engine/verifier
          deny:
            - pkg: github.com/pfs/pfs/internal/engine
        engine-data:
          files: ["${base-path}/internal/engine/data/**"]
          deny:
            - pkg: github.com/pfs/pfs/internal/engine$
            - pkg: github.com/pfs/pfs/internal/engine/icache
            - pkg: github.com/pfs/pfs/internal/engine/leases
            - pkg: github.com/pfs/pfs/internal/engine/names
            - pkg: github.com/pfs/pfs/internal/engine/openfiles
            - pkg: github.com/pfs/pfs/internal/engine/filelocks
            - pkg: github.com/pfs/pfs/internal/engine/intents
            - pkg: github.com/pfs/pfs/internal/engine/delegate
            - pkg: github.com/pfs/pfs/internal/engine/entries
            - pkg: github.com/pfs/pfs/internal/engine/commits
            - pkg: github.com/pfs/pfs/internal/engine/sweep
            - pkg: github.com/pfs/pfs/internal/engine/kernelsize
            - pkg: github.com/pfs/pfs/internal/engine/layouts
        client-paths:
          files: ["${base-path}/client/internal/**"]
          deny:
            - pkg: github.com/pfs/pfs/client$
        engine-users:
          files: ["!${base-path}/internal/engine/**"]
          deny:
            - pkg: github.com/pfs/pfs/internal/engine/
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
          files: ["${base-path}/internal/**", "${base-path}/client/**", "!${base-path}/internal/telemetry/metrics/**"]
          deny:
            - pkg: github.com/prometheus/client_golang
            - pkg: github.com/pfs/pfs/internal/telemetry/metrics
        servers:
          files: ["${base-path}/server/**", "!$test"]
          deny:
            - pkg: github.com/pfs/pfs/internal/engine
        # The layers of the metadata server, from the bottom: see the doc of package meta.
        meta-no-io:
          files: ["${base-path}/server/internal/meta/{lease,placement}/**"]
          list-mode: lax
          allow: [github.com/pfs/pfs/server/internal/meta/lease/holders]
          deny:
            - pkg: github.com/pfs/pfs/server
            - pkg: github.com/pfs/pfs/internal/rpc
        meta-storage:
          files: ["${base-path}/server/internal/meta/{store,journal,records,txn,jobs}/**", "!$test", "!**/{txntest,inodestest,filestest}/*"]
          list-mode: lax
          allow:
            - github.com/pfs/pfs/server/internal/meta/store
            - github.com/pfs/pfs/server/internal/meta/journal
            - github.com/pfs/pfs/server/internal/meta/records
            - github.com/pfs/pfs/server/internal/meta/txn
          deny:
            - pkg: github.com/pfs/pfs/server/internal/meta
        meta-cluster:
          files: ["${base-path}/server/internal/meta/{cluster,pending,revocation}/**", "!$test", "!**/{txntest,inodestest,filestest}/*"]
          list-mode: lax
          allow:
            - github.com/pfs/pfs/server/internal/meta/store
            - github.com/pfs/pfs/server/internal/meta/journal
            - github.com/pfs/pfs/server/internal/meta/records
            - github.com/pfs/pfs/server/internal/meta/txn
            - github.com/pfs/pfs/server/internal/meta/placement
            - github.com/pfs/pfs/server/internal/meta/pending
          deny:
            - pkg: github.com/pfs/pfs/server/internal/meta
        meta-namespace:
          files: ["${base-path}/server/internal/meta/{sessions,history,inodes,quota,files,access,views,intentlog,convert,tiering,ops,find,commands,trash,undelete,snapshots}/**", "!$test", "!**/{txntest,inodestest,filestest}/*"]
          list-mode: lax
          allow:
            - github.com/pfs/pfs/server/internal/meta/journal
            - github.com/pfs/pfs/server/internal/meta/records
            - github.com/pfs/pfs/server/internal/meta/txn
            - github.com/pfs/pfs/server/internal/meta/jobs
            - github.com/pfs/pfs/server/internal/meta/pending
            - github.com/pfs/pfs/server/internal/meta/lease
            - github.com/pfs/pfs/server/internal/meta/sessions
            - github.com/pfs/pfs/server/internal/meta/inodes
            - github.com/pfs/pfs/server/internal/meta/quota
            - github.com/pfs/pfs/server/internal/meta/files
            - github.com/pfs/pfs/server/internal/meta/access
            - github.com/pfs/pfs/server/internal/meta/views
            - github.com/pfs/pfs/server/internal/meta/intentlog
            - github.com/pfs/pfs/server/internal/meta/convert
            - github.com/pfs/pfs/server/internal/meta/find
            - github.com/pfs/pfs/server/internal/meta/trash
            - github.com/pfs/pfs/server/internal/meta/undelete
            - github.com/pfs/pfs/server/internal/meta/history
            - github.com/pfs/pfs/server/internal/meta/owners
            - github.com/pfs/pfs/server/internal/meta/snapshots
          deny:
            - pkg: github.com/pfs/pfs/server/internal/meta
        meta-below-ops:
          files: ["${base-path}/server/internal/meta/{sessions,history,inodes,quota,files,access,views,intentlog,trash,convert,tiering}/**"]
          deny:
            - pkg: github.com/pfs/pfs/server/internal/meta/ops
            - pkg: github.com/pfs/pfs/server/internal/meta/find
            - pkg: github.com/pfs/pfs/server/internal/meta/owners
            - pkg: github.com/pfs/pfs/server/internal/meta/snapshots
            - pkg: github.com/pfs/pfs/server/internal/meta/views
            - pkg: github.com/pfs/pfs/server/internal/meta/intentlog
        meta-upkeep:
          files: ["${base-path}/server/internal/meta/{owners,damage,rebuild,fsck,shipping,backups,failover}/**"]
          deny:
            - pkg: github.com/pfs/pfs/server/internal/meta/ops
            - pkg: github.com/pfs/pfs/server/internal/meta/access
            - pkg: github.com/pfs/pfs/server/internal/meta/views
            - pkg: github.com/pfs/pfs/server/internal/meta/intentlog
        # The layers of the I/O server, from the bottom: see the doc of package object.
        io-leaves:
          files: ["${base-path}/server/internal/object/{span,format,diff,validate,pause,rangelock,reserve,history,clusterview,charge,keeper}/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/pfs/pfs/server/internal/object/span
            - github.com/pfs/pfs/server/internal/object/format
          deny:
            - pkg: github.com/pfs/pfs/server/internal/object
        io-disk:
          files: ["${base-path}/server/internal/object/{store,quarantine,mapfile,sweeper}/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/pfs/pfs/server/internal/object/span
            - github.com/pfs/pfs/server/internal/object/format
            - github.com/pfs/pfs/server/internal/object/store/
            - github.com/pfs/pfs/server/internal/object/quarantine
          deny:
            - pkg: github.com/pfs/pfs/server/internal/object
        io-store-parts:
          files: ["${base-path}/server/internal/object/store/{objectcache,syncer}/**"]
          list-mode: lax
          allow: [github.com/pfs/pfs/server/internal/object/format]
          deny:
            - pkg: github.com/pfs/pfs/server/internal/object
        io-repair:
          files: ["${base-path}/server/internal/object/{replication,heartbeat,recode}/**", "!$test"]
          deny:
            - pkg: github.com/pfs/pfs/server/internal/object/peers
            - pkg: github.com/pfs/pfs/server/internal/object/layers
            - pkg: github.com/pfs/pfs/server/internal/object/pending
            - pkg: github.com/pfs/pfs/server/internal/object/handler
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
