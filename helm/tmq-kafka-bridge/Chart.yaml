apiVersion: v2
name: tmq-kafka-bridge
description: Mirrors TDengine TMQ topics into Kafka as Avro, exactly once
type: application
version: 0.3.0
appVersion: 0.3.0
kubeVersion: ">=1.27.0-0"
