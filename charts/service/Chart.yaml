apiVersion: v2
name: service
description: One lakehouse service, from the description that also starts it as a local process
version: 1.0.0
