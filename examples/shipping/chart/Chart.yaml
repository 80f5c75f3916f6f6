apiVersion: v2
name: worker
description: An app that ships its own Offramp policy
version: 1.0.0
