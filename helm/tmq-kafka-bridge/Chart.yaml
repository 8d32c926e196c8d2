apiVersion: v2
name: tmq-kafka-bridge
description: Mirrors TDengine databases and TMQ topics into Kafka, exactly once
type: application
version: 0.3.0
appVersion: 0.3.0
kubeVersion: ">=1.27.0-0"
