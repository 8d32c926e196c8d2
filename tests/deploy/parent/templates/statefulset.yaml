apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: tdengine
spec:
  serviceName: tdengine
  selector:
    matchLabels: {app: tdengine}
  template:
    metadata:
      labels: {app: tdengine}
    spec:
      initContainers:
        {{- include "tmq-kafka-bridge.sidecar" .Subcharts.bridge | nindent 8 }}
      containers:
        - name: tdengine
          image: tdengine
          securityContext:
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
      volumes:
        {{- include "tmq-kafka-bridge.volumes" .Subcharts.bridge | nindent 8 }}
