version: "1"
allowed_hosts: [backstay.example.com]
identity: {issuer: "https://login.example.com", public_url: "https://backstay.example.com"}
servers:
  graph: {command: server, args: ["${caller.user}"], env: {A: b}, cwd: ., type: stdio, shared: true}
  tickets:
    url: https://tickets.example.com/mcp
    headers: {X-User: "${caller.user}"}
    policy: policy.yaml
    callers: [{claims: {groups: support}, policy: intercept.yaml}]
