"""vllm/ and llamacpp/: models whose server Bedside sets up, starts and stops."""
