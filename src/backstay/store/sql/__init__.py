"""The store on any SQL database. Each query is written once, in what SQLite and PostgreSQL share.

`store` implements the contract on a `database`, whose `writer` runs one `batch` of writes at a
time. `turns` waits for leases, `sweeping` and `pruning` remove what is old, and `erasing` removes
a user's data. Each other module holds the SQL of one subject, as functions of a `connection`.
"""
