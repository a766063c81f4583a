"""Takes jobs from the queue and runs them in child processes.

Start with `runner`, the worker itself, and `child`, the process in which a job runs. `heartbeat`
recovers the jobs of dead workers, `waking` tells DBOS when to check its queues, and `slots` runs
several workers for the `woodlot worker` command.
"""
