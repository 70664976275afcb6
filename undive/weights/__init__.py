"""Where weights come from: model folders, the Hub, and other people's checkpoints."""
