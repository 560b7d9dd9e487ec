"""The store in one SQLite file.

`store` implements the contract. `file` opens the file and `schema` migrates it. `writer` runs
every write, many to a `batch`. Each other module holds the SQL of one subject.
"""
