apiVersion: v2
name: wasched
description: A Kubernetes scheduler in which every placement rule is a WebAssembly component
type: application
version: 0.2.0
appVersion: 0.2.0
# The first release with ValidatingAdmissionPolicy v1.
kubeVersion: ">=1.30.0-0"
