tag: 1.27-alpine
replicas: 1
