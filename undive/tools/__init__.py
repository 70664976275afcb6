"""The commands beside `enhance`."""
