"""What people do about a decision once it is made."""
