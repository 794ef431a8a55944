# docs/guides/kubernetes.md explains these.

# Built from deploy/Dockerfile. No image is published.
image: ""
imagePullSecrets: []

# The Secret with coordinator.key, token, the allow-list's files and, for the DaemonSet, node.key.
secret: eigenwatch

# The coordinators' options, as in coordinator.toml. A change replaces them one at a time.
config: |
  preset = "node"

# With a URL, there are no agents: each value of the label `by` is a node, fed from that server.
prometheus:
  url: ""
  by: instance

coordinator:
  storage: 5Gi
  storageClass: ""
  # More options, such as EIGENWATCH_WEBHOOK from a Secret.
  env: []
  resources:
    requests: {cpu: 100m, memory: 256Mi}
  nodeSelector: {}
  tolerations: []

nodes:
  enabled: false
  # Each is called PREFIX/MACHINE, and node.key must have been made for 'PREFIX/*'.
  prefix: k8s
  source: host
  # What a node has learnt is lost with its pod, unless this names a folder of user 10001.
  hostPath: ""
  env: []
  resources:
    requests: {cpu: 20m, memory: 128Mi}
  nodeSelector: {}
  tolerations: []

ports:
  fleet: 7400
  node: 7401
  http: 7480
