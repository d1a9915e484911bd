"""examples/chat under load, on loopback, with a scripted model of which a fifth of the replies fail."""
