version: "1"
description: A policy that every later version must load.
default: deny
hide: [drop]
resources: ["file:///srv/*"]
prompts: deny
server_requests: [sampling]
log_values: true
redact: [secrets, email]
approval_wait: 45s
approval_timeout: 15m
approval_via: operator
on_tool_change: warn
all_tools:
  limits: [{counter: calls, window: hour, max: 100, scope: user}]
tools:
  charge:
    action: require_approval
    bind: {args.user_id: "${caller.user}"}
    validate: {required_args: true}
    require: [{conditions: [{path: args.currency, op: in, value: [usd]}]}]
    deny_if: [{conditions: [{path: caller.user, op: eq, value: guest}], on_deny: No guests.}]
    approval_if: [{conditions: [{path: affected, op: gt, value: 10}], reason: Too many.}]
    rate_limit: {max: 30, window: minute}
    limits: [{counter: spend, window: day, max: 2000, increment_from: args.amount}]
