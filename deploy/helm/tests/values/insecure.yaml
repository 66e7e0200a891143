insecure: true
