"""This package has a backend for each provider's protocol and for each kind of local model."""
