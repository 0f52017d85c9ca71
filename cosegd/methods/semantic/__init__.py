"""The default recipe: a self-supervised ViT says what the object is, and colour says where."""
