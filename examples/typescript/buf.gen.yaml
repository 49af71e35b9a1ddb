version: v2
clean: true
inputs:
  - directory: ../../proto
plugins:
  - local: protoc-gen-ts_proto
    out: gen
    strategy: all
    opt: [outputServices=grpc-js, env=node, forceLong=bigint, esModuleInterop=true, importSuffix=.js]
