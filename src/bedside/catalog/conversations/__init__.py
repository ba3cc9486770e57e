"""A task file that holds a conversation: a model plays each case's persona, and talks to the chatbot under test."""
