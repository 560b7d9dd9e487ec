version: "1"
servers:
  memory:
    command: "${DEMO_PYTHON}"
    args: [memory_server.py, "${DEMO_DATABASE}"]
    policy: memory-policy.yaml
