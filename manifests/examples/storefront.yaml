# Half of the tenant "shop". A pod needs two things: the schedulerName, and the
# part-of label that says which pods to pack it with.
apiVersion: v1
kind: Namespace
metadata:
  name: storefront
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: storefront}
spec:
  replicas: 6
  selector:
    matchLabels: {app.kubernetes.io/name: web}
  template:
    metadata:
      labels: {app.kubernetes.io/name: web, app.kubernetes.io/part-of: shop}
    spec:
      schedulerName: spreadpack
      containers:
        - name: web
          image: registry.k8s.io/pause:3.10
          resources:
            requests: {cpu: 250m, memory: 256Mi}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: api, namespace: storefront}
spec:
  replicas: 3
  selector:
    matchLabels: {app.kubernetes.io/name: api}
  template:
    metadata:
      labels: {app.kubernetes.io/name: api, app.kubernetes.io/part-of: shop}
    spec:
      schedulerName: spreadpack
      containers:
        - name: api
          image: registry.k8s.io/pause:3.10
          resources:
            requests: {cpu: 500m, memory: 1Gi}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: search, namespace: storefront}
spec:
  replicas: 3
  selector:
    matchLabels: {app.kubernetes.io/name: search}
  template:
    metadata:
      labels: {app.kubernetes.io/name: search, app.kubernetes.io/part-of: shop}
    spec:
      schedulerName: spreadpack
      containers:
        - name: search
          image: registry.k8s.io/pause:3.10
          resources:
            requests: {cpu: 750m, memory: 2Gi}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: cart, namespace: storefront}
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: cart}
  template:
    metadata:
      labels: {app.kubernetes.io/name: cart, app.kubernetes.io/part-of: shop}
    spec:
      schedulerName: spreadpack
      containers:
        - name: cart
          image: registry.k8s.io/pause:3.10
          resources:
            requests: {cpu: 250m, memory: 512Mi}
