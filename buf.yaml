version: v2
modules:
  - path: proto
  - path: internal/stored/proto
lint:
  use: [STANDARD, COMMENT_SERVICE, COMMENT_RPC]
breaking:
  use: [FILE]
