"""What `import cosegd` offers."""
