"""One backend for each provider."""
