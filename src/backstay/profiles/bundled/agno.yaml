version: "1"
description: The memory and learning methods of an Agno 3.1 db, for backstay.agno.protect
# No tool has a scope: backstay.agno confines each call, and each look-up, to its user.

kinds:
  memory:
    id: $.record.memory_id
    owner: $.record.user_id
    get:
      tool: get_user_memory
      arguments: {memory_id: $.id}
      pick: $.result.rows[*]
    restore: &put_memories
      tool: upsert_memories
      arguments: {memories: $.records}
      fidelity: exact
    revert: *put_memories
  learning:
    id: $.record.learning_id
    owner: $.record.user_id
    content: [content, metadata]
    get:
      tool: get_learning_by_id
      arguments: {id: $.id}
      pick: $.result.rows[*]
    restore: &put_learning
      tool: upsert_learning
      arguments:
        id: $.record.learning_id
        learning_type: $.record.learning_type
        content: $.record.content
        user_id: $.record.user_id
        agent_id: $.record.agent_id
        team_id: $.record.team_id
        session_id: $.record.session_id
        namespace: $.record.namespace
        entity_id: $.record.entity_id
        entity_type: $.record.entity_type
        metadata: $.record.metadata
      fidelity: same_content  # No method sets a learning's times.
    revert: *put_learning

tools:
  get_user_memory: {risk: read}
  get_user_memories: {risk: read}
  get_all_memory_topics: {risk: read}
  get_user_memory_stats: {risk: read}
  upsert_user_memory:
    risk: write
    affects: [{kind: memory, change: overwrite, ids: $.args.memory.memory_id}]
  upsert_memories:
    risk: write
    affects: [{kind: memory, change: overwrite, ids: "$.args.memories[*].memory_id"}]
  delete_user_memory:
    risk: destructive
    affects: [{kind: memory, change: delete, ids: $.args.memory_id}]
  delete_user_memories:
    risk: destructive
    affects:
      - kind: memory
        change: delete
        read:
          tool: get_user_memories
          pick: $.result.rows[*]
          arguments: {memory_ids: $.args.memory_ids}
  clear_memories: &all_memories
    risk: destructive
    affects:
      - {kind: memory, change: delete, read: {tool: get_user_memories, pick: "$.result.rows[*]"}}
  forget_user_memories: *all_memories

  get_learning: {risk: read}
  get_learning_by_id: {risk: read}
  get_learnings: {risk: read}
  search_learnings: {risk: read}
  list_learnings: {risk: read}
  get_learnings_user_stats: {risk: read}
  upsert_learning: &overwrites_learning
    risk: write
    affects: [{kind: learning, change: overwrite, ids: $.args.id}]
  update_learning: *overwrites_learning
  delete_learning:
    risk: destructive
    affects: [{kind: learning, change: delete, ids: $.args.id}]
  delete_user_learnings:
    risk: destructive
    affects:
      - kind: learning
        change: delete
        read:
          tool: list_learnings
          arguments: {learning_type: $.args.learning_type}
          pick: $.result.rows[*]
