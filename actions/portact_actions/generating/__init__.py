"""What `SQLGeneratorAction` shows a model, and how it reads and checks the reply."""
