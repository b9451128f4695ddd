"""Content rules: how they are written, how selection is held to them, and how delivered tests are audited."""
