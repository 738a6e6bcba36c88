"""Tables as people and programs save them, streamed a block of rows at a time."""
