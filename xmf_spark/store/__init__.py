"""Model versions and encoders on disk."""
