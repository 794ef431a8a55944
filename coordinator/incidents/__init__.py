"""From models, verdicts and hosts' findings to the few things that a person should be told."""
