apiVersion: v2
name: recua
description: Serves language models behind one OpenAI-compatible endpoint
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
