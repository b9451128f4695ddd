"""One module a command. Each imports its work inside the function, so that `tempocat --help` starts at once."""
