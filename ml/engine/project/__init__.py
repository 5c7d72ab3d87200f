"""The project file, from YAML to a validated `Project`, and the state that it works on."""
