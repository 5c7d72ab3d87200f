"""The steps that serve both architectures, each known only by its `Architecture` value."""
