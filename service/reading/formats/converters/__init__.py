"""A program that converts a file of typed values to tab-separated text.

`conversion` runs it as a child process, with its `Job` as a JSON argument and the file on standard
input. It writes the table to standard output, after one line of JSON that may report a problem
instead. It imports nothing else of the service, and only the library that it needs, so that it
starts quickly.
"""
