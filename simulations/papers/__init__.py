"""The results of the papers that tempocat implements, each from a shipped config."""
