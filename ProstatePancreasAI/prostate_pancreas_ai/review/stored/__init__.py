"""What a review holds: its protocol, its readers' verdicts, and their consensus."""
