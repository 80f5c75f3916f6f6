apiVersion: v2
name: offramp
description: Sandboxed WebAssembly policies decide how pods leave
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
