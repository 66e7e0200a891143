apiVersion: v2
name: bucketworks
description: Multi-scalar multiplication for proving clusters
type: application
version: 0.1.1
appVersion: 0.1.1
# The first with the `sleep` hook on by default.
kubeVersion: ">=1.30.0-0"
