"""One module for each client, written as its documentation shows, with its client reused.

A module has a function for each kind of call that it takes part in. Each is given a base URL and
the job's settings, does its set-up, and returns the function that is timed.
"""
