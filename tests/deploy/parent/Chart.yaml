# Stands for a user's TDengine chart.
apiVersion: v2
name: parent
version: 0.0.0
dependencies:
  - name: tmq-kafka-bridge
    version: ">=0.1.0"
    alias: bridge
    condition: bridge.enabled
