apiVersion: v2
name: script
description: Runs a shell script, and is ready once that has made /tmp/ready
version: 1.0.0
