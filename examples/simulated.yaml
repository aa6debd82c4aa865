# Three simulated replicas, for trying Recua with no GPU and no download. Their answers mean nothing.
apiVersion: recua.dev/v1alpha1
kind: Model
metadata:
  name: demo
spec:
  engine: {type: sim}
  replicas: 3
