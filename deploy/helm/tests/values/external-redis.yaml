secrets:
  redisPassword: ""
  redisUrls: redis-urls
  redisCa: coordinator-tls
  redisClientTls: worker-client-tls
redis:
  bundled: false
