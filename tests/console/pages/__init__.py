"""What a user does in the console."""
