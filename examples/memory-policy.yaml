version: "1"
default: deny # A tool with no entry below is refused.
tools:
  search_memories:
    bind: {args.user_id: "${caller.user}"}
  list_memories:
    bind: {args.user_id: "${caller.user}"}
  add_memory:
    bind: {args.user_id: "${caller.user}"}
    limits: [{counter: writes, window: day, max: 3, scope: grant}]
  delete_all_memories:
    action: deny
    reason: Agents may not wipe a user's memory. Ask an administrator.
