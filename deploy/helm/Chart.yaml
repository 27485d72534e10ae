apiVersion: v2
name: anteroom
description: A queueing edge gateway for ticket sales
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.27.0-0"
