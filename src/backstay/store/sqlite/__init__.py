"""The store in one SQLite file.

`store` implements the contract. `file` opens the file and `schema` migrates it. Queries go
through `access`, where `writer` runs every write, many to a `batch`. `turns` waits for leases, and
`erasing` removes personal data. Each other module holds the SQL of one subject.
"""
