version: "1"
description: Mem0's mem0-mcp-server 0.2.1
# The server parses text as JSON first, so an id that starts like JSON would become another.
users: '[^\s"\[{].*'
error: $.result.error
data: [MEM0_API_KEY, MEM0_DEFAULT_USER_ID]
shared: true
settle: 3s
prompts: [memory_assistant]

kinds:
  memory:
    id: $.record.id
    owner: $.record.user_id
    content: [memory]
    get:
      tool: get_memory
      arguments: {memory_id: $.id}
      pick: $.result
      missing: (?i)not found|valid uuid
    remove:
      tool: delete_memory
      arguments: {memory_id: $.id}
    restore:
      tool: add_memory
      arguments:
        text: $.record.memory
        user_id: $.record.user_id
        agent_id: $.record.agent_id
        app_id: $.record.app_id
        run_id: $.record.session_id
        metadata: $.record.metadata
      # A model rewrites what is added, and the result has no id.
      fidelity: best_effort
      marker: metadata.backstay_undo
      find:
        tool: get_memories
        arguments:
          filters: {AND: [{user_id: $.record.user_id}]}
          page_size: 200
        pick: $.result.results[*]
        pages: {by: number, argument: page, next: $.result.next}
    revert:
      tool: update_memory
      arguments: {memory_id: $.id, text: $.record.memory}
      fidelity: same_content

tools:
  add_memory:
    risk: write
    arguments:
      {text: string, messages: array, user_id: string, agent_id: string, app_id: string,
       run_id: string, metadata: object, enable_graph: boolean}
    scope:
      bind: [args.user_id]
      narrow: [args.agent_id, args.app_id, args.run_id]
      refuse:
        - if: $.args.messages[?@.role == 'assistant' && $.args.agent_id != null && $.args.agent_id]
          reason: With an agent_id, an assistant's turn would belong to nobody. Leave one out.
  search_memories:
    risk: read
    arguments: {query: string, filters: object, limit: integer, enable_graph: boolean}
    scope: &filtered
      confine:
        filters: {AND: [{user_id: $.user}, $.args.filters]}
    records: &results [{kind: memory, pick: "$.result.results[*]"}]
  get_memories:
    risk: read
    arguments: {filters: object, page: integer, page_size: integer, enable_graph: boolean}
    scope: *filtered
    records: *results
  get_memory:
    risk: read
    arguments: {memory_id: string}
    owner: &by_id {kind: memory, ids: $.args.memory_id}
    records: [{kind: memory, pick: $.result}]
  update_memory:
    risk: write
    arguments: {memory_id: string, text: string}
    owner: *by_id
    affects: [{kind: memory, change: overwrite, ids: $.args.memory_id}]
  delete_memory:
    risk: destructive
    arguments: {memory_id: string}
    owner: *by_id
    affects: [{kind: memory, change: delete, ids: $.args.memory_id}]
  delete_all_memories:
    risk: destructive
    arguments: &scopes {user_id: string, agent_id: string, app_id: string, run_id: string}
    scope:
      bind: [args.user_id]
      narrow: [args.agent_id, args.app_id, args.run_id]
    affects:
      - kind: memory
        change: delete
        read:
          tool: get_memories
          arguments:
            filters:
              AND:
                - {user_id: $.args.user_id}
                - {agent_id: $.args.agent_id}
                - {app_id: $.args.app_id}
                - {run_id: $.args.run_id}
            page_size: 200
          pick: $.result.results[*]
          pages: {by: number, argument: page, next: $.result.next}
  delete_entities:
    risk: destructive
    arguments: *scopes
  list_entities:
    risk: read
