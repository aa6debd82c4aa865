# The smallest Model. The engine is chosen from the weights.
#   recua apply -f examples/first-model.yaml --wait && recua chat smollm
apiVersion: recua.dev/v1alpha1
kind: Model
metadata:
  name: smollm
spec:
  source: hf://HuggingFaceTB/SmolLM2-135M-Instruct
