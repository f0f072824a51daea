# Here rather than in crds/, which is never uninstalled.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: books.bookshop.example.org
spec:
  group: bookshop.example.org
  scope: Namespaced
  names:
    kind: Book
    plural: books
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              required: [title]
              properties:
                title:
                  type: string
