# In your own repository, replace each ../../../manifests with a git URL, as in
#   https://git.example.com/draino-py//manifests/policies?ref=COMMIT
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../../manifests
components:
  - ../../../manifests/live
  - ../../../manifests/policies
  - ../../../manifests/history
  - ../../../manifests/repair
  - ../../../manifests/repair/examples
  - ../../../manifests/notice
images:
  - {name: draino-py, newName: registry.example.com/draino-py, newTag: 0.3.0}
