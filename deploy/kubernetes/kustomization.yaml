# kubectl apply -k deploy/kubernetes
#
# Keep the resources that you need. They expect two secrets (see docs/cloud.md):
#   infoshape-store   the object store's credentials, as environment variables
#   infoshape-tls     tls.crt and tls.key, for the Dask cluster and the server
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - cronjob.yaml
  - server.yaml
  - dask-cluster.yaml # needs the Dask operator
images:
  - name: infoshape-dask
    newName: registry.example.org/infoshape-dask
    newTag: 0.2.0
configMapGenerator:
  - name: infoshape-nightly
    files:
      - nightly.yaml
  - name: infoshape-dask
    envs:
      - dask.env
    options:
      disableNameSuffixHash: true # kustomize would not rename it inside a DaskCluster
