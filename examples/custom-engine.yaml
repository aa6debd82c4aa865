# Any OpenAI-compatible server. It is ready once its health path answers 200.
apiVersion: recua.dev/v1alpha1
kind: Model
metadata:
  name: mine
spec:
  source: hf://HuggingFaceTB/SmolLM2-135M-Instruct
  engine:
    type: custom
    image: example.com/my-server:1 # on Kubernetes
    command: [my-server, --weights, $(MODEL_PATH), --name, $(MODEL_NAME), --listen, "$(HOST):$(PORT)"]
    healthPath: /healthz
