"""The use cases, with a folder for each feature. Each is a function that is declared with `@operation`."""
