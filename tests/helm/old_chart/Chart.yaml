apiVersion: v1
name: draino
description: A stand-in with the names, selector and values of planetlabs/draino's chart, for a release named "nodes"
version: 0.1.0
