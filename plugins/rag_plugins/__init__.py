"""The built-in plugins. They use the public hooks alone, as any other plugin would."""
