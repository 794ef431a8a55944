apiVersion: v2
name: eigenwatch
description: A pair of Eigenwatch coordinators, fed by a DaemonSet of nodes or from Prometheus
version: 0.1.0
kubeVersion: ">=1.25.0-0"
