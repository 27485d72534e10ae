# The gateway's TOML file: --set-file config=anteroom.toml. It needs a [redis] section.
# The chart sets listen, workers, admin.listen and the two drain times over it.
config: ""

# Each key of the Secret becomes a variable that the file can name as ${NAME}.
secret:
  # A Secret of your own. If this is empty, the chart makes one from `values`.
  existing: ""
  # Such as ANTEROOM_SECRET and ANTEROOM_ADMIN_TOKEN.
  values: {}

image:
  # Built from deploy/Dockerfile, and pushed to a registry of yours.
  repository: anteroom
  # Default: the chart's appVersion.
  tag: ""
  pullSecrets: []

replicas: 3
# Gateways that a node drain may take at once.
maxUnavailable: 1
# Threads a pod. Request as many cores, and set no CPU limit: throttling shows in the p99.
workers: 2
resources:
  requests: { cpu: 2, memory: 1Gi }
  limits: { memory: 1Gi }

drain:
  # How long a stopping pod still accepts requests, while load balancers take it out.
  delaySeconds: 10
  # How long requests in flight then get to finish. Keep it at or above each upstream's timeout.
  timeoutSeconds: 30

service:
  # A LoadBalancer keeps the client's address, with externalTrafficPolicy: Local.
  type: ClusterIP
  port: 80
  annotations: {}

# Needs the Prometheus Operator.
podMonitor:
  enabled: false
  labels: {}

# For files that the configuration names, such as certificates and seat maps.
volumes: []
volumeMounts: []

podAnnotations: {}
nodeSelector: {}
tolerations: []
