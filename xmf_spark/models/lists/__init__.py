"""What a user is likely to pick up and like."""
