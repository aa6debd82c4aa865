# Up to eight replicas as demand needs them, and none after ten minutes without a request.
# The next request waits at the gateway while a replica starts.
apiVersion: recua.dev/v1alpha1
kind: Model
metadata: {name: qwen-on-demand}
spec:
  source: hf://Qwen/Qwen2.5-7B-Instruct
  resources: {limits: {nvidia.com/gpu: 1}}
  autoscaling: {min: 0, max: 8, targetConcurrency: 16, idleAfter: 10m}
