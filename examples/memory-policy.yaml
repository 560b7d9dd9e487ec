version: "1"
default: deny # A tool with no entry below is refused.
profile: memory_profile.yaml # Says what this server's tools mean.
isolate: true # Each caller reaches only their own records.
tools:
  list_memories: {}
  add_memory:
    limits: [{counter: writes, window: day, max: 3, scope: grant}]
  delete_all_memories:
    action: require_approval
