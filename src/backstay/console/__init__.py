"""The console and the admin API.

`operations` is the one table of what can be done, and by whom. `app` routes to it from the API
and from `pages`, after `access` has said who is asking. `openapi` describes it. `reports` and
`changes` are shared with the commands. Each other module holds the handlers of one subject.
"""
