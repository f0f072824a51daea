# yaml-language-server: $schema=../../schemas/stages.schema.json
#
#   kubectl ordered-apply --stages examples/stages/stages.yaml
#   kubectl ordered-apply --stages examples/stages/stages.yaml --var-file examples/stages/dev.yaml
#   kubectl ordered-delete --stages examples/stages/stages.yaml
vars:
  REPLICAS: 2
  SAMPLE_BOOKS: true
stages:
  - name: namespace
    files: [namespace.json]
  - name: catalog
    helm:
      release: catalog
      chart: ./charts/catalog
      namespace: bookshop
      set: {replicas: "${REPLICAS}"}
  # The last two run side by side. This one waits for the catalog in any case, which brings its CRD.
  - name: books
    needs: []
    enabled: ${SAMPLE_BOOKS}
    files: [books.yaml]
  - name: frontend
    needs: [catalog]
    kustomize: frontend
