# One pipeline and a watcher. Both log in with the Secret `kafka-client`; see docs/install.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - pipeline-deployment.yaml
  - watch-deployment.yaml
images:
  - name: siding
    newName: registry.example.com/siding
    newTag: 0.1.0
# A generated name changes with the file, so an edit rolls the pods.
configMapGenerator:
  - name: repayments
    files: [pipeline.yaml]
  - name: siding-watch
    files: [watch.yaml]
