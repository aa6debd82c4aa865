apiVersion: v2
name: recua
description: Serves language models behind one OpenAI-compatible endpoint
type: application
# A release replaces these two.
version: 0.0.0+dev
appVersion: dev
kubeVersion: ">=1.30.0-0"
