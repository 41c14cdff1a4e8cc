apiVersion: v2
# The name of planetlabs/draino's chart, from which the selector and every object's name follow.
name: draino
description: Cordons and drains Kubernetes nodes whose conditions say they are broken
type: application
# Raise it with appVersion, or `make release` overwrites the last release's chart.
version: 0.5.0
appVersion: 0.3.0
