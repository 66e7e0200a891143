version: v2
lint:
  use: [STANDARD]
breaking:
  use: [FILE]
  # The released protos have no go_package, and to this rule adding one is a change.
  except: [FILE_SAME_GO_PACKAGE]
  # The worker API is internal, and is guarded by its protocol number.
  ignore: [bucketworks/worker]
