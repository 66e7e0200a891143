# Adds a pool of workers with one NVIDIA GPU each. Add `cpu: null` under `pools` to have only these.
pools:
  gpu:
    replicas: 2
    # Built from the `gpu` target of deploy/Dockerfile.
    image: bucketworks:0.1.1-gpu
    env:
      BUCKETWORKS_BACKEND: cuda
      # A pod sees only the GPU that it was given.
      BUCKETWORKS_DEVICE: 0
    resources:
      limits:
        cpu: 4
        memory: 32Gi
        nvidia.com/gpu: 1
    # Leave it out where NVIDIA's runtime is the nodes' default.
    runtimeClassName: nvidia
    tolerations:
      - key: nvidia.com/gpu
        operator: Exists
        effect: NoSchedule
