"""Splits the API between two kinds of process, so that slow requests cannot delay decisions.

The *fast lane* accepts every request, and answers small scoring requests, decisions and health
checks itself. It forwards the rest to the *slow lane*, which runs the same routes at a lower
priority.

Read `dispatch` (which lane), `relay` (how a request is forwarded) and `slow_lane` (its processes).
`background` has the periodic tasks of both lanes.
"""
