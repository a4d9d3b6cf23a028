"""What towpath.yaml can say, and how YAML files are read."""
