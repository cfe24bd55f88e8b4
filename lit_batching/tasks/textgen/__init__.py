"""Text generation from text, sentences, dialogues, attributes or records."""
