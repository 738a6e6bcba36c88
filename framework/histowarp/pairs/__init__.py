"""One pair: `register`, its `Result`, and the demo."""
