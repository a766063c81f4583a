"""Storage in SQLite or Postgres. All of the service's SQL is in this package.

Start with `tables` and `records` (with `facts` and `recipes` for the JSON columns), then `database`
for transactions, and `lookup` and `paging` for the shared query helpers. Most other files hold the
queries for the table that they are named after.

Jobs involve `jobs`, `resources`, `attempts`, `queue`, `workers` and `usage`. `sqlite`, `postgres`
and `migrating` set the database up, `scrubbing` finishes erasures, and `space` copes with a full
disk.

A function that takes a `Connection` runs in the caller's transaction. One that takes a `Database`
opens its own.
"""
