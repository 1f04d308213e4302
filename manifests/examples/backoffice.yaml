# The other half of the tenant "shop": a tenant reaches across namespaces.
apiVersion: v1
kind: Namespace
metadata:
  name: backoffice
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: orders, namespace: backoffice}
spec:
  replicas: 3
  selector:
    matchLabels: {app.kubernetes.io/name: orders}
  template:
    metadata:
      labels: {app.kubernetes.io/name: orders, app.kubernetes.io/part-of: shop}
    spec:
      schedulerName: spreadpack
      containers:
        - name: orders
          image: registry.k8s.io/pause:3.10
          resources:
            requests: {cpu: 500m, memory: 512Mi}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: queue, namespace: backoffice}
spec:
  replicas: 4
  selector:
    matchLabels: {app.kubernetes.io/name: queue}
  template:
    metadata:
      labels: {app.kubernetes.io/name: queue, app.kubernetes.io/part-of: shop}
    spec:
      schedulerName: spreadpack
      containers:
        - name: queue
          image: registry.k8s.io/pause:3.10
          resources:
            requests: {cpu: 250m, memory: 1Gi}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: billing, namespace: backoffice}
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: billing}
  template:
    metadata:
      labels: {app.kubernetes.io/name: billing, app.kubernetes.io/part-of: shop}
    spec:
      schedulerName: spreadpack
      containers:
        - name: billing
          image: registry.k8s.io/pause:3.10
          resources:
            requests: {cpu: 500m, memory: 1Gi}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: admin, namespace: backoffice}
spec:
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/name: admin}
  template:
    metadata:
      labels: {app.kubernetes.io/name: admin, app.kubernetes.io/part-of: shop}
    spec:
      schedulerName: spreadpack
      containers:
        - name: admin
          image: registry.k8s.io/pause:3.10
          resources:
            requests: {cpu: 100m, memory: 128Mi}
