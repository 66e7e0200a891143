version: v2
lint:
  use: [STANDARD]
breaking:
  use: [FILE]
  # The worker API is internal, and is guarded by its protocol number.
  ignore: [bucketworks/worker]
