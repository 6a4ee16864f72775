"""Memory in a chat loop: putting it into messages, and capturing what is said."""
