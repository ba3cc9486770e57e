"""What proves to a server who is asking: a key, a command's token, or a cloud's own login."""
