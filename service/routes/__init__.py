"""The API. A route says who may call it and calls a feature; it holds no logic."""
