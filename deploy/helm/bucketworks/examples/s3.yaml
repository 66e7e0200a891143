# Bases in S3, with Redis only as the table cache. Use it together with secure.yaml.
s3:
  url: s3://bucketworks/bases
  region: eu-west-1
secrets:
  s3Keys: s3-keys
