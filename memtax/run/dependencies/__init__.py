"""The kinds of thing that a model or a metric can depend on, and how each is found, named and told apart."""
