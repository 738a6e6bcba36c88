"""One pair: `register` and `redo`, its `Result`, and the demo."""
