apiVersion: v2
name: runstead
description: Durable, auditable runs for LangGraph agents.
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.27.0-0"
