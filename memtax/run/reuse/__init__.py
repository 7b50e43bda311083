"""What a model depends on besides its fingerprint: finding it out, and telling whether it has changed."""
