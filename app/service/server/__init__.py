"""`tempocat serve`: worker processes on uvicorn. A host that mounts the router needs none of this."""
