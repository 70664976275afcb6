"""Where weights come from. Everything here returns paths, configurations and state dicts, never a model."""
