secrets:
  redisPassword: ""
  redisUrls: redis-urls
  redisCa: coordinator-tls
redis:
  bundled: false
