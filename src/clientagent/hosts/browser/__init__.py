"""The host on Pyodide: in a page, in a worker or under Node."""
