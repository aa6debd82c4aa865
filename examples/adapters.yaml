# One base model with two LoRA adapters. Clients send "sql" or "support" as the model.
# On vLLM and SGLang, changing the list restarts nothing.
apiVersion: recua.dev/v1alpha1
kind: Model
metadata:
  name: tuned
spec:
  source: hf://Qwen/Qwen2.5-7B-Instruct
  engine: {type: vllm}
  resources:
    limits: {nvidia.com/gpu: 1}
  adapters:
    - {name: sql, source: "hf://your-org/sql-lora"}
    - {name: support, source: "s3://your-bucket/adapters/support"}
