version: "2"
run:
  allow-parallel-runners: true
linters:
  default: standard
  enable: [bodyclose, depguard, errorlint, exhaustive, forbidigo, gocritic, misspell, nolintlint, revive, unconvert, usestdlibvars]
  settings:
    exhaustive:
      ignore-constants: "_UNSPECIFIED$"
      # Open sets, which callers must expect to grow.
      ignore-types: "publish\\.Code$|codes\\.Code$|reflect\\.Kind$"
    forbidigo:
      analyze-types: true
      forbid:
        - pattern: '^waybillv1\.(PublishResult|PublishEvidence|SettlementResult|Finding)(\..*)?$'
          msg: generated results are built and read in internal/convert only
        - pattern: '^time\.(Now|Since|Until|Sleep|After|NewTimer|NewTicker)$'
          msg: pure packages have no clock
    depguard:
      rules:
        pure:
          files: ["${base-path}/publish/*.go", "${base-path}/settlement/*.go", "!$test"]
          list-mode: strict
          allow: [errors, fmt, strings, time, unicode/utf8, github.com/waybill/waybill/publish]
        only-broker-knows-nats:
          files: ["$all", "!$test", "!${base-path}/broker/**", "!**/internal/faultkit/**", "!**/internal/acceptance/**", "!**/internal/faultcheck/**", "!**/bench/**"]
          deny:
            - {pkg: github.com/nats-io, desc: only broker/ knows NATS}
        core-knows-no-transport:
          files:
            - "${base-path}/broker/**"
            - "**/internal/{catalog,evidence,idindex,ledger,receipt,replica,service,subscription,topic}/**"
            - "!$test"
          deny:
            - {pkg: google.golang.org/grpc, desc: gRPC belongs in server/ and client/}
            - {pkg: github.com/waybill/waybill/gen, desc: the API's types belong in server/ and client/}
            - {pkg: github.com/waybill/waybill/server, desc: imports point from server/ to the core}
        sdk-stands-alone:
          files: ["${base-path}/client/*.go", "!$test"]
          deny:
            - {pkg: github.com/waybill/waybill/broker, desc: the SDK speaks gRPC only}
            - {pkg: github.com/waybill/waybill/server, desc: the SDK speaks gRPC only}
            - {pkg: github.com/waybill/waybill/internal/service, desc: the SDK speaks gRPC only}
  exclusions:
    presets: [std-error-handling]
    rules:
      - {linters: [forbidigo], text: generated results, path: '(internal/convert/|_test\.go$|^bench/)'}
      - {linters: [forbidigo], text: pure packages, path-except: '^(publish|settlement|internal/ledger)/'}
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/waybill/waybill]
