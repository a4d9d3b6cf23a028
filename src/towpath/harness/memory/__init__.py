"""What outlasts a run: a conversation, and what is known of a subject."""
